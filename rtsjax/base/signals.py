"""Ctrl-C and SIGTERM: acted on alike, or held back until the work can be saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any


class Terminated(KeyboardInterrupt):
    """SIGTERM, which cleans up as Ctrl-C does."""


def terminable() -> AbstractContextManager[None]:
    """For a command, which has its process to itself."""
    return _handling([signal.SIGTERM], _terminate)


def _terminate(*_: object) -> None:
    raise Terminated


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collect the first Ctrl-C or SIGTERM instead of acting on it.

    A second Ctrl-C kills a command, but never a program or notebook that has called us.
    """
    received: list[int] = []
    in_command = signal.getsignal(signal.SIGTERM) is _terminate

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and in_command:
            signal.signal(number, signal.SIG_DFL)
        received.append(number)

    with _handling([signal.SIGINT, signal.SIGTERM], note):
        yield received


@contextmanager
def _handling(numbers: list[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    """Only the main thread can handle signals."""
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)
