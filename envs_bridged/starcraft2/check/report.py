"""Check an install of StarCraft II, and print a report that can be sent to rtsjax's authors.

    python -m envs_bridged.starcraft2.check [map=NAME] [seconds=60]

It launches the game, trains one worker against the built-in AI, and finds that command in the
replay. The report names the step that failed and why, without your name, machine or folders.
Nothing is sent, and nothing is left behind. The exit status is 1 if a step failed.
"""

import contextlib
import json
import platform
import sys
import tempfile
import time
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from envs_bridged.engine import Seconds
from rtsjax import cli
from rtsjax.base import processes
from rtsjax.base.errors import this_platform
from rtsjax.config import build, parse

from .privacy import anonymous

TRIAL = "envs_bridged.starcraft2.check.trial"
STEPS = ("packages", "install", "map", "launch", "game", "replay")  # As the trial takes them.
PACKAGES = ("rtsjax", "pys2clientprotocol", "protobuf", "websockets", "sc2reader", "mpyq")
LONGEST = 1500  # Characters of one step's text.


@dataclass
class InstallCheck:
    map: str = "KairosJunctionLE"  # A map for two players, named as in `env.maps`.
    seconds: Seconds = 60.0  # The game is ended after so long, and the step under way has failed.


def _trial(options: InstallCheck) -> tuple[list[str], str | None]:
    """What each step that passed has found, and why the next one failed.

    The steps run in a child, so that they and the game can be ended wherever they hang.
    """
    with tempfile.TemporaryDirectory(prefix="rtsjax-check-", ignore_cleanup_errors=True) as scratch:
        (log := Path(scratch, "steps.jsonl")).touch()
        deadline = time.time() + options.seconds
        with processes.python(TRIAL, log, options.map, deadline, scratch=[scratch]) as child:
            status = child.status(options.seconds)
        lines = [json.loads(line) for line in log.read_text().split("\n")[:-1]]
    passed = [line["passed"] for line in lines if "passed" in line]
    if len(passed) == len(STEPS):
        return passed, None
    if lines and "failed" in lines[-1]:
        return passed, lines[-1]["failed"]
    if status is None:
        return passed, f"No end after {options.seconds:g} s in all. If it is slow, raise seconds=."
    return passed, f"The check itself ended with status {status}. {child.tail()}"


def _version(package: str) -> str:
    with contextlib.suppress(metadata.PackageNotFoundError):
        return f"{package} {metadata.version(package)}"
    return f"no {package}"


def _row(step: str, verdict: str, text: str) -> str:
    """A long text keeps its first sentence and its end, where the game's own output is."""
    if len(text) > LONGEST:
        text = f"{text.partition('. ')[0][:200]}. [...] {text[-LONGEST:]}"
    return f"{step:10}{verdict:9}{text.strip()}".replace("\n", "\n" + " " * 19).rstrip()


def _check(arguments: list[str]) -> int:
    options = build(InstallCheck, parse(arguments))
    print(f"Checking, for at most {options.seconds:g} s...", file=sys.stderr, flush=True)
    passed, failure = _trial(options)
    results = [("ok", text) for text in passed]
    results += [("FAILED", failure)] if failure else []
    results += [("not run", "")] * (len(STEPS) - len(results))
    print(f"StarCraft II check on {this_platform()}, {platform.machine()}")
    print(", ".join(map(_version, PACKAGES)))
    for step, (verdict, text) in zip(STEPS, results, strict=True):
        print(_row(step, verdict, anonymous(text)))
    print(f"The step `{STEPS[len(passed)]}` failed." if failure else "Every step passed.")
    return int(bool(failure))


main = cli.Command(_check, __doc__, InstallCheck)
