"""For `Child` on Windows: a job object, whose processes are killed when its handle closes."""

import ctypes
import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from ctypes import c_int64, c_size_t, c_uint64, wintypes
from typing import Any

assert sys.platform == "win32"  # Type checkers for other platforms stop here.

CREATE_SUSPENDED = 0x4
EXTENDED_LIMITS = 9  # JobObjectExtendedLimitInformation
KILL_ON_JOB_CLOSE = 0x2000

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = wintypes.HANDLE


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION. Only the flags are set."""

    _fields_ = (
        ("time_limits", c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set_limits", c_size_t * 2),
        ("process_limit", wintypes.DWORD),
        ("affinity", c_size_t),
        ("priorities", wintypes.DWORD * 2),
        ("io_counters", c_uint64 * 6),
        ("memory_limits", c_size_t * 4),
    )


class JobObject:
    """If we are killed, nobody is left to remove `scratch`."""

    def __init__(self, *scratch: str) -> None:
        self._job = wintypes.HANDLE(_checked(_kernel.CreateJobObjectW(None, None)))
        limits = _Limits(flags=KILL_ON_JOB_CLOSE)
        pointer, size = ctypes.byref(limits), ctypes.sizeof(limits)
        _checked(_kernel.SetInformationJobObject(self._job, EXTENDED_LIMITS, pointer, size))

    def start(
        self, command: Sequence[str], sockets: Sequence[int] = (), **options: Any
    ) -> subprocess.Popen:
        for handle in sockets:
            os.set_handle_inheritable(handle, True)
        # It must join before it starts a child, as the python.exe of a virtual environment does.
        process: Any = subprocess.Popen(
            command,
            startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": [*sockets]}),
            creationflags=CREATE_SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP,
            **options,
        )
        member = wintypes.HANDLE(process._handle)
        try:
            _checked(_kernel.AssignProcessToJobObject(self._job, member))
        except OSError:
            process.kill()
            raise
        ctypes.windll.ntdll.NtResumeProcess(member)
        return process

    def close(self) -> None:
        _kernel.CloseHandle(self._job)


def inherited(number: int) -> socket.socket:
    """In a child, one of its `sockets`. Its own children do not get it."""
    os.set_handle_inheritable(number, False)
    return socket.fromfd(number, socket.AF_INET, socket.SOCK_STREAM)  # Makes it known to Winsock.


def _checked(result: int | None) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result
