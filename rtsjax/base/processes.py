"""Child processes that end together with all that they started, however this process ends.

`Child` runs any program. `rtsjax.base.remote` calls Python functions in such children.
"""

import contextlib
import io
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from typing import IO, Any

import psutil

TAIL_BYTES = 3000
OUTPUT_LIMIT = 2**20  # Bytes.

# Leads a process group, and kills all of it once our end of its input closes. That happens however
# we end, and needs nothing from a member that may be frozen. It first removes any folders that are
# added to its arguments.
REAPER = [
    "/bin/sh",
    "-c",
    "trap '' HUP INT TERM; read _; ${1+rm -rf --} \"$@\"; kill -KILL 0",
    "sh",
]

if sys.platform == "win32":
    from .job_object import JobObject as Group
    from .job_object import inherited as inherited
else:

    class Group:
        """A process group that is led by a `REAPER`."""

        def __init__(self, *scratch: str) -> None:
            command = [*REAPER, *scratch]
            self._reaper = subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0)

        def start(
            self, command: Sequence[str], sockets: Sequence[int] = (), **options: Any
        ) -> subprocess.Popen:
            return subprocess.Popen(
                command, pass_fds=sockets, process_group=self._reaper.pid, **options
            )

        def close(self) -> None:
            with contextlib.suppress(OSError):
                os.killpg(self._reaper.pid, signal.SIGKILL)
            self._reaper.communicate()

    def inherited(number: int) -> socket.socket:
        """In a child, one of its `sockets`. Its own children do not get it."""
        os.set_inheritable(number, False)
        return socket.socket(fileno=number)


class Child(contextlib.AbstractContextManager["Child"]):
    """A running program, which does not hear Ctrl-C. `process` is its `Popen`.

    It inherits `sockets` under the same numbers, and `options` go to `Popen`. Unless they say
    otherwise, it has no input, and its output and errors are captured for `tail`.

    If this process is killed, the child's whole process group ends, and the `scratch` folders are
    removed. On Windows a job object ends all its descendants, but the folders stay.
    """

    def __init__(
        self,
        command: Sequence[object],
        *,
        sockets: Sequence[int] = (),
        scratch: Sequence[object] = (),
        **options: Any,
    ) -> None:
        self._descendants: set[psutil.Process] = set()
        with contextlib.ExitStack() as stack:
            self._output = stack.enter_context(nameless_file())
            group = Group(*map(str, scratch))
            stack.callback(group.close)
            streams = {"stdin": subprocess.DEVNULL, "stdout": self._output, "stderr": self._output}
            self.process: Any = group.start([*map(str, command)], sockets, **streams | options)
            stack.callback(self._kill)
            self._stack = stack.pop_all()

    def status(self, seconds: float = 0) -> int | None:
        """The exit status, or None if it is still running after `seconds`."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        return self.process.returncode

    def tail(self, size: int = TAIL_BYTES) -> str:
        """The last `size` bytes of the captured output. It can still be read after `close`."""
        return self._last_bytes(size).decode(errors="replace")

    def trim_output(self) -> None:
        """Drop all but the tail, once the output has passed `OUTPUT_LIMIT`."""
        if os.fstat(self._output.fileno()).st_size > OUTPUT_LIMIT:
            kept = self._last_bytes(TAIL_BYTES)
            self._output.seek(0)
            self._output.truncate()
            self._output.write(kept)

    def note_descendants(self) -> None:
        """Have `close` end its present descendants, even if they leave its group and it dies."""
        if self.process.poll() is None:
            with contextlib.suppress(psutil.Error):
                self._descendants.update(psutil.Process(self.process.pid).children(recursive=True))

    def close(self) -> None:
        """Kill it and all that it started, and close its pipes. A second call does nothing."""
        self._stack.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _last_bytes(self, size: int) -> bytes:
        """The child shares the file's position, which is therefore left at the end."""
        self._output.seek(max(self._output.seek(0, os.SEEK_END) - size, 0))
        return self._output.read()[-size:]

    def _kill(self) -> None:
        self.note_descendants()
        self.process.kill()
        self.process.wait()
        for process in self._descendants:
            with contextlib.suppress(psutil.Error):
                if process.cmdline()[: len(REAPER)] != REAPER:  # It has folders to remove.
                    process.kill()
        for pipe in filter(None, (self.process.stdin, self.process.stdout)):
            pipe.raw.close()  # Closing the buffer would flush it, or wait for a reading thread.
        self._output = io.BytesIO(self._last_bytes(TAIL_BYTES))


def nameless_file() -> IO[bytes]:
    """An unbuffered file that nothing can leave behind. On Linux it is in memory."""
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("rtsjax"), "r+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)


def python(module: str, *arguments: object, **options: Any) -> Child:
    """`python -m module`, with one core and no accelerator. It finds the modules that we find."""
    environment = {
        "OMP_NUM_THREADS": "1",
        **os.environ,
        "JAX_PLATFORMS": "cpu",
        "PYTHONPATH": os.pathsep.join(path or os.curdir for path in sys.path),
        "PYTHONIOENCODING": "utf-8:replace",
    }
    return Child([sys.executable, "-u", "-P", "-m", module, *arguments], env=environment, **options)
