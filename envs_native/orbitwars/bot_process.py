"""A Kaggle agent file in a process of its own, under Kaggle's time limits."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
import zlib
from pathlib import Path
from typing import Any

from rtsjax.errors import UserError

from .constants import MAX_MOVES, OFFLINE

WORKER = Path(__file__).with_name("bot_worker.py")
START_SECONDS = 120.0  # For Python itself to start, which is not the bot's time.
GRACE_SECONDS = 1.0  # For messages to cross. The worker times the bot itself.
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Failure(Exception):
    """A bot is out of the game. `status` is Kaggle's: ERROR, TIMEOUT or INVALID."""

    def __init__(self, status: str, text: str) -> None:
        super().__init__(text[:2000])
        self.status = status


def locate(path: Path, scratch: Path) -> Path:
    """The file to run for a .py file, a folder or an archive, which is unpacked in `scratch`."""
    if path.suffix == ".py":
        return path.absolute()
    folder = path if path.is_dir() else scratch
    if folder is scratch:
        try:
            with tarfile.open(path) as archive:
                archive.extractall(scratch, filter="data")  # Nothing may land outside it.
        except (tarfile.TarError, EOFError, OSError, zlib.error) as error:
            cause = str(error).splitlines()[0].rstrip(":.")
            raise UserError(
                f"Cannot unpack {path}: {cause}. An agent file is a .py file, a folder with "
                "main.py, or a .tar.gz of such a folder's contents."
            ) from error
    if not (folder / "main.py").is_file():
        raise UserError(f"{path} has no main.py at its root, so Kaggle could not play it.")
    return folder.absolute() / "main.py"


class BotProcess:
    """One bot for one game. `close` ends it, along with any process that it started."""

    def __init__(self, file: Path, seed: int, overage: float, stop: threading.Event) -> None:
        self._file, self._overage, self._stop, self._started = file, overage, stop, False
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        defaults = dict.fromkeys(THREAD_LIMITS, "1") | OFFLINE
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", WORKER, file, str(seed)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**defaults, **os.environ, "PYTHONHASHSEED": str(seed)},
            start_new_session=True,
        )

    def act(self, observation: dict[str, Any], configuration: dict[str, Any]) -> list[list[Any]]:
        """The bot's moves. Raises `Failure` if it crashes, runs out of time or talks nonsense."""
        if not self._started:
            self._started = self._receive(START_SECONDS) is not None
        request = [
            observation | {"remainingOverageTime": self._overage},
            configuration | {"__raw_path__": str(self._file)},
        ]
        with contextlib.suppress(BrokenPipeError):  # Reading tells how it died.
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
        turn = configuration["actTimeout"]
        answer = self._receive(turn + self._overage + GRACE_SECONDS)
        if answer is not None and "error" in answer:
            raise Failure("ERROR", answer["error"])
        if answer is None or answer["seconds"] > turn + self._overage:
            text = f"took more than its {turn:g} s and the {self._overage:.1f} s of overage left"
            raise Failure("TIMEOUT", text)
        self._overage -= max(answer["seconds"] - turn, 0)
        return _checked(answer["moves"])

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        for stream in (self._process.stdin, self._process.stdout, self._log):
            with contextlib.suppress(BrokenPipeError):
                stream.close()

    def _receive(self, seconds: float) -> dict[str, Any] | None:
        line, deadline = b"", time.monotonic() + seconds
        while not line.endswith(b"\n"):
            if self._stop.is_set():
                raise InterruptedError
            if select.select([self._process.stdout], [], [], 0.1)[0]:
                if not (chunk := os.read(self._process.stdout.fileno(), 2**16)):
                    raise self._death()
                line += chunk
            elif time.monotonic() > deadline:
                return None
        return json.loads(line)

    def _death(self) -> Failure:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(GRACE_SECONDS)
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 500, 0))
        last_words = " ".join(self._log.read().decode(errors="replace").split())
        text = f"its process ended with status {self._process.returncode}. {last_words}"
        return Failure("ERROR", text.strip())


def _checked(moves: Any) -> list[list[Any]]:
    def is_move(move: Any) -> bool:
        return (
            isinstance(move, list)
            and len(move) == 3
            and all(isinstance(x, int | float) and abs(x) <= 1e308 for x in move)
        )

    if isinstance(moves, list) and len(moves) > MAX_MOVES:
        raise Failure("INVALID", f"made {len(moves):,} moves, and the limit is {MAX_MOVES:,}")
    if moves is not None and not (isinstance(moves, list) and all(map(is_move, moves))):
        raise Failure("INVALID", f"expected a list of [planet, angle, ships], not {moves!s:.200}")
    return moves or []
