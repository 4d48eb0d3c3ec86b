"""What every command shares: help, set-up, and mistakes reported without a traceback."""

import dataclasses
import gc
import io
import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import UserError

OUT_OF_MEMORY = (
    "Out of memory. Use a smaller model or, in training, "
    "fewer algo.games or a larger algo.accumulation."
)
PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"


class Terminated(KeyboardInterrupt):
    """SIGTERM, which cleans up as Ctrl-C does."""


def run(command: Callable[[list[str]], int | None], usage: str, arguments: Sequence[str]) -> int:
    """Run `command(arguments)` and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows, a pipe's code page lacks most names.
        sys.stdout.reconfigure(errors="backslashreplace")
    if {"-h", "--help"} & set(arguments):
        print(usage.strip())
        return 0
    log = logging.getLogger("rtsjax")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("warning: %(message)s"))
    log.addHandler(handler)
    log.propagate = False
    starting = "jax" not in sys.modules
    try:
        from . import devices  # After --help, which should not wait for JAX.

        if starting:  # Searching JAX's modules for garbage would take a quarter of a short command.
            gc.freeze()
            gc.set_threshold(100_000)  # And tracing makes many objects, nearly all of them kept.
        devices.prepare()
        with _terminable():
            return command(list(arguments)) or 0
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        print(f"error: {OUT_OF_MEMORY}", file=sys.stderr)
        return 2
    except Terminated:
        return 128 + signal.SIGTERM
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        log.removeHandler(handler)
        log.propagate = True


@contextmanager
def _terminable() -> Iterator[None]:
    def terminate(*_: object) -> None:
        raise Terminated

    with _handling([signal.SIGTERM], terminate):
        yield


def start_jax_sparingly() -> None:
    """Let JAX take a GPU's memory as it needs it, so that a training run can share the card.

    It has no effect once JAX has been used, or if the user has made the choice.
    """
    import jax

    if PREALLOCATE in os.environ:
        return
    os.environ[PREALLOCATE] = "false"
    try:
        jax.devices()  # The back ends read it as they start.
    finally:
        del os.environ[PREALLOCATE]


@contextmanager
def on_cpu() -> Iterator[None]:
    """Compute on the CPU, in this thread and in those that it starts, until the block is left."""
    import jax

    start_jax_sparingly()
    try:
        cpu = jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        raise UserError("This has to run on the CPU. Add cpu to JAX_PLATFORMS.") from None
    # A new thread does not inherit the context. It sees the setting of the whole process.
    with ThreadPoolExecutor(1) as thread:
        usual = thread.submit(getattr, jax.config, "jax_default_device").result()
    jax.config.update("jax_default_device", cpu)
    try:
        with jax.default_device(cpu):
            yield
    finally:
        jax.config.update("jax_default_device", usual)


def print_config(configure: Callable[..., tuple[Any, Any]], arguments: list[str]) -> int:
    """What `--cfg` does."""
    import yaml

    from .store.run import without_passwords

    config, _ = configure([argument for argument in arguments if argument != "--cfg"], resume=True)
    keys = without_passwords(dataclasses.asdict(config))
    keys.pop("given", None)
    print(yaml.safe_dump(keys, sort_keys=False), end="")
    return 0


def paths_and_keys(arguments: Sequence[str]) -> tuple[list[Path], list[str]]:
    """A file's name may hold an equals sign."""
    from .config import refuse_url

    keys = [text for text in arguments if re.match(r"\+*[\w.]+=", text) and not Path(text).exists()]
    paths = [text for text in arguments if text not in keys]
    for text in paths:
        refuse_url("Each file or folder", text)
    return [Path(text).expanduser() for text in paths], keys


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collect the first Ctrl-C or SIGTERM instead of acting on it. A second Ctrl-C acts."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT:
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
