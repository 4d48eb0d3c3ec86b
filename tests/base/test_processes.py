"""These run on Windows too, where a job object does a process group's work."""

import os
import socket
import subprocess
import sys
from contextlib import closing

import pytest

from rtsjax.base import remote
from rtsjax.base.errors import UserError, check
from rtsjax.base.processes import Child

# The grandchild holds the output open, which so ends only once the whole family has.
FAMILY = """
import subprocess, sys, time
code = "import time; print('up', flush=True); time.sleep(60)"
subprocess.Popen([sys.executable, "-c", code], start_new_session="escape" in sys.argv)
time.sleep(60)
"""
OWNER = f"""
import sys, time
from rtsjax.base.processes import Child
child = Child([sys.executable, "-c", {FAMILY!r}], scratch=sys.argv[1:], stdout=sys.stdout)
time.sleep(60)
"""


def has_ended(output):
    """Whether every writer closes the pipe within 20 s."""
    reader = [sys.executable, "-c", "import sys; sys.stdin.read()"]
    with output:
        return subprocess.run(reader, stdin=output, timeout=20).returncode == 0


def start(code, *arguments, **options):
    """A child, once it is up, and the pipe that it prints to."""
    ours, theirs = os.pipe()
    child = Child([sys.executable, "-c", code, *arguments], stdout=theirs, **options)
    os.close(theirs)
    output = os.fdopen(ours)
    assert output.readline() == "up\n"
    return child, output


@pytest.mark.parametrize("grandchild", ["stay", "escape"])
@pytest.mark.parametrize("crashes", [False, True])
def test_closing_a_child_ends_what_it_started(grandchild, crashes):
    child, output = start(FAMILY, grandchild)
    if crashes:
        if grandchild == "escape":
            child.note_descendants()
        child.process.kill()
        assert child.status(20) is not None
    child.close()
    child.close()
    assert has_ended(output)


@pytest.mark.parametrize("ending", ["killed", "closed"])
def test_a_child_and_its_scratch_folder_end_with_their_owner(request, tmp_path, ending):
    (scratch := tmp_path / "scratch").mkdir()
    owner, output = start(OWNER, scratch, cwd=request.config.rootpath)
    with owner:
        owner.process.kill() if ending == "killed" else owner.close()
        assert has_ended(output)
    assert sys.platform == "win32" or not scratch.exists()


def test_a_child_inherits_a_socket(request):
    ours, theirs = socket.socketpair()
    number = theirs.fileno()
    code = f"from rtsjax.base.processes import inherited; inherited({number}).send(b'hello')"
    child = Child([sys.executable, "-c", code], sockets=[number], cwd=request.config.rootpath)
    with ours, theirs, child:
        ours.settimeout(20)
        assert ours.recv(5) == b"hello"
        assert child.status(20) == 0


def test_the_tail_has_the_last_of_both_streams_while_it_runs_and_after_it_is_closed():
    code = "import os; os.write(1, b'.' * 5000); os.write(2, b'a'); input(); os.write(1, b'b')"
    with Child([sys.executable, "-c", code], stdin=subprocess.PIPE) as child:
        while not child.tail().endswith("a"):
            assert child.status(0.2) is None
        child.process.communicate(b"\n")
        assert child.tail(4) == "..ab"
    assert child.tail() == "." * 2998 + "ab"


def test_a_remote_call_answers_whatever_it_prints():
    assert remote.call(eval, "print('noise') or 6 * 7") == 42
    with closing(remote.Remote()) as child:
        assert [*child.stream(iter, [0, "a", 2])] == [0, "a", 2]
        assert child.call(abs, -3) == 3


def test_a_remote_call_raises_a_users_error_again_and_reports_any_other():
    with pytest.raises(UserError, match="size must be at least 1"):
        remote.call(check, "size", 0, 1)
    with pytest.raises(remote.ChildFailure, match=r"(?s)status 1.*ZeroDivisionError"):
        remote.call(divmod, 1, 0)


def test_a_pool_answers_in_order_from_its_own_few_processes():
    jobs = [(f"{number}, __import__('os').getpid()",) for number in range(9)]
    numbers, pids = zip(*remote.starmap(eval, jobs, workers=2), strict=True)
    assert numbers == (0, 1, 2, 3, 4, 5, 6, 7, 8)
    assert len(set(pids)) <= 2 and os.getpid() not in pids


def test_a_death_in_a_pool_is_reported_and_ends_the_calls_in_progress():
    jobs = [("__import__('os')._exit(7)",), *[("__import__('time').sleep(3600)",)] * 3]
    with (
        closing(remote.starmap(eval, jobs, workers=2)) as answers,
        pytest.raises(remote.ChildFailure, match="status 7"),
    ):
        next(answers)
