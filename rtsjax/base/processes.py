"""Processes that end together with all that they started, however this process ends."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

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
    from .job_object import Group as Group
    from .job_object import inherited as inherited
else:

    class Group:
        """Its members do not hear Ctrl-C. If we are killed, the `scratch` folders go with them."""

        def __init__(self, *scratch: str) -> None:
            command = [*REAPER, *scratch]
            self._reaper = subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0)

        def start(
            self, command: Sequence[str], sockets: Sequence[int] = (), **options: Any
        ) -> subprocess.Popen:
            """The new member inherits `sockets`, under the same numbers."""
            return subprocess.Popen(
                command, pass_fds=sockets, process_group=self._reaper.pid, **options
            )

        def close(self) -> None:
            with contextlib.suppress(OSError):
                os.killpg(self._reaper.pid, signal.SIGKILL)
            self._reaper.communicate()

    def inherited(number: int) -> socket.socket:
        """In a member, one of its `sockets`. Its own children do not get it."""
        os.set_inheritable(number, False)
        return socket.socket(fileno=number)
