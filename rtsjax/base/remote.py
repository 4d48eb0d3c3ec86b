"""Calls of a module's function in child processes. Arguments and answers travel as pickles."""

import os
import pickle
import queue
import subprocess
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from typing import Any, TypeVar

from . import processes
from .errors import UserError

Answer = TypeVar("Answer")
_stream: Iterator[Any] = iter(())  # In a child: the generator that `Remote.stream` is reading.


class ChildFailure(Exception):
    """The child died. `status` is 1 if the function raised, and `output` then has the traceback."""

    def __init__(self, status: int | None, output: str) -> None:
        super().__init__(f"A child process ended with status {status}. {output}")
        self.status = status
        self.output = output


class Remote:
    """A Python process that makes one call at a time. Each `send` is followed by a `receive`."""

    def __init__(self) -> None:
        self._child = processes.python(__name__, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def send(self, function: Callable, *arguments: Any) -> None:
        with suppress(OSError):  # It has died, as `receive` will find.
            self._child.process.stdin.write(pickle.dumps((function, arguments)))
            self._child.process.stdin.flush()

    def receive(self) -> Any:
        """The result. A `UserError` is raised here again, and any other as `ChildFailure`."""
        try:
            answer = pickle.load(self._child.process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise ChildFailure(self._child.status(10), self._child.tail().strip()) from None
        self._child.trim_output()
        if isinstance(answer, UserError):
            raise answer
        return answer

    def call(self, function: Callable[..., Answer], *arguments: Any) -> Answer:
        self.send(function, *arguments)
        return self.receive()

    def stream(
        self, generator: Callable[..., Iterator[Answer]], *arguments: Any
    ) -> Iterator[Answer]:
        """Each item is made while the one before is in use. Take them all before the next call."""
        self.call(_open_stream, generator, *arguments)
        self.send(_next_item)
        while (item := self.receive()) is not None:
            self.send(_next_item)
            yield item

    def close(self) -> None:
        self._child.close()


def call(function: Callable[..., Answer], *arguments: Any) -> Answer:
    """One call, in a `Remote` of its own."""
    with closing(Remote()) as remote:
        return remote.call(function, *arguments)


def starmap(
    function: Callable[..., Answer], jobs: Iterable[tuple], workers: int
) -> Generator[Answer, None, None]:
    """`call` for each tuple of arguments, in order, shared among processes that last to the end."""
    return share(lambda remote, job: remote.call(function, *job), jobs, workers, start=Remote)


def share(
    task: Callable[[Any, Any], Answer], jobs: Iterable, workers: int, start: Callable[[], Any]
) -> Generator[Answer, None, None]:
    """`task(worker, job)` for each job, in order, on workers from `start`, which it closes."""
    idle: queue.SimpleQueue = queue.SimpleQueue()

    def run(job: Any) -> Answer:
        worker = idle.get()
        try:
            return task(worker, job)
        finally:
            idle.put(worker)

    with ThreadPoolExecutor(workers) as threads, ExitStack() as stack:
        for _ in range(workers):
            idle.put(stack.enter_context(closing(start())))
        yield from threads.map(run, jobs)


def _open_stream(generator: Callable[..., Iterator[Any]], *arguments: Any) -> None:
    global _stream
    _stream = generator(*arguments)


def _next_item() -> Any:
    return next(_stream, None)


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
