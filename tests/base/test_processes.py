"""These run on Windows too, where a group is a job object."""

import contextlib
import socket
import subprocess
import sys
import tempfile

import pytest

from envs_bridged.workers.process import QUOTED, tail
from rtsjax.base.processes import Group

# The grandchild holds the pipe, which so ends only once the whole family has.
FAMILY = """
import subprocess, sys, time
subprocess.Popen([sys.executable, "-c", "import time; print('up', flush=True); time.sleep(60)"])
time.sleep(60)
"""
OWNER = f"""
import sys, time
from rtsjax.base.processes import Group
group = Group()
group.start([sys.executable, "-c", {FAMILY!r}], stdout=sys.stdout)
time.sleep(60)
"""


def test_closing_a_group_ends_what_its_members_started():
    with contextlib.closing(Group()) as group:
        member = group.start([sys.executable, "-c", FAMILY], stdout=subprocess.PIPE)
        assert member.stdout.readline().strip() == b"up"
    assert member.communicate(timeout=20)[0] == b""


def test_a_group_ends_when_its_owner_is_killed(request):
    command = [sys.executable, "-c", OWNER]
    owner = subprocess.Popen(command, stdout=subprocess.PIPE, cwd=request.config.rootpath)
    assert owner.stdout.readline().strip() == b"up"
    owner.kill()
    assert owner.communicate(timeout=20)[0] == b""


def test_a_member_inherits_a_socket(request):
    ours, theirs = socket.socketpair()
    with ours, theirs, contextlib.closing(Group()) as group:
        number = theirs.fileno()
        code = f"from rtsjax.base.processes import inherited; inherited({number}).send(b'hello')"
        member = group.start([sys.executable, "-c", code], [number], cwd=request.config.rootpath)
        ours.settimeout(20)
        assert ours.recv(5) == b"hello"
        assert member.wait() == 0


@pytest.mark.parametrize("size", [0, 5, QUOTED + 5])
def test_the_tail_of_an_output_needs_no_pread_and_keeps_the_position(size, monkeypatch):
    monkeypatch.delattr("os.pread", raising=False)
    written = (b"0123456" * size)[:size]
    with tempfile.TemporaryFile(buffering=0) as output:
        output.write(written)
        assert tail(output) == written[-QUOTED:]
        assert output.tell() == size
