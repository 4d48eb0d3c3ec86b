"""Calls of a module's function in child processes. Arguments and answers travel as pickles."""

import os
import pickle
import queue
import subprocess
import traceback
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, TypeVar

from . import processes
from .errors import UserError

Answer = TypeVar("Answer")


class ChildFailure(Exception):
    """The child died. `status` is 1 if the function raised, and `output` then has the traceback."""

    def __init__(self, status: int | None, output: str) -> None:
        super().__init__(f"A child process ended with status {status}. {output}")
        self.status = status
        self.output = output


def call(function: Callable[..., Answer], *arguments: Any) -> Answer:
    """Call it in a new process. A `UserError` is raised here again, any other as `ChildFailure`."""
    with _start() as child:
        return _ask(child, function, arguments)


def starmap(
    function: Callable[..., Answer], jobs: Iterable[tuple], workers: int
) -> Generator[Answer, None, None]:
    """`call` for each tuple of arguments, in order, shared among processes that last to the end."""
    idle: queue.SimpleQueue[processes.Child] = queue.SimpleQueue()

    def run(arguments: tuple) -> Answer:
        child = idle.get()
        try:
            return _ask(child, function, arguments)
        finally:
            idle.put(child)

    with ThreadPoolExecutor(workers) as threads, ExitStack() as children:
        for _ in range(workers):
            idle.put(children.enter_context(_start()))
        yield from threads.map(run, jobs)


def _start() -> processes.Child:
    return processes.python(__name__, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _ask(child: processes.Child, function: Callable[..., Answer], arguments: tuple) -> Answer:
    try:
        child.process.stdin.write(pickle.dumps((function, arguments)))
        child.process.stdin.flush()
        answer = pickle.load(child.process.stdout)
    except (EOFError, OSError, pickle.UnpicklingError):
        raise ChildFailure(child.status(10), child.tail().strip()) from None
    child.trim_output()
    if isinstance(answer, UserError):
        raise answer
    return answer


def _serve() -> None:
    requests = os.fdopen(os.dup(0), "rb")
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # What the function prints must not get among the answers.
    while True:
        function, arguments = pickle.load(requests)
        try:
            answer = function(*arguments)
        except UserError as error:
            answer = error
        answers.write(pickle.dumps(answer))
        answers.flush()


if __name__ == "__main__":
    try:
        _serve()
    except BaseException:
        traceback.print_exc()
    os._exit(1)  # Without waiting for threads that the function started.
