import os
import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="It needs glibc.")

THREADS = 8 * os.cpu_count() + 4  # More than glibc gives arenas to by itself.
PROGRAM = f"""
import ctypes, threading, rtsjax
libc = ctypes.CDLL(None)
together = threading.Barrier({THREADS} + 1)
for _ in range({THREADS}):
    threading.Thread(target=lambda: (libc.malloc(4096), together.wait())).start()
together.wait()
libc.malloc_stats()
"""


def arenas(**variables):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=os.environ | variables, capture_output=True, check=True
    )
    return done.stderr.count(b"Arena ")


def test_threads_that_start_after_the_import_share_no_arena():
    assert arenas() >= THREADS + 1


def test_the_users_own_limit_stands():
    assert arenas(MALLOC_ARENA_MAX="2") == 2
    assert arenas(GLIBC_TUNABLES="glibc.malloc.arena_max=2") == 2
