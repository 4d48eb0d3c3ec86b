"""The user's checkout of the engine, and the Node process that runs its games."""

import atexit
import json
import os
import re
import shutil
import struct
import subprocess
import threading
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from envs_native.openfront import scene
from rtsjax.base.errors import EngineError
from rtsjax.base.processes import Child

from . import source

OLDEST_NODE = 20
PACKAGES = ("esbuild", "zod")
WORKER = Path(__file__).with_name("worker") / "main.mjs"

_LENGTHS = struct.Struct("<II")  # Of a frame's JSON, and of the raw bytes after it.


def checkout() -> Path:
    """The folder at $OPENFRONT_DIR, once Node can be started on it. The worker checks the rest."""
    folder = _folder()
    if not folder.is_dir():
        raise EngineError(f"The OpenFront checkout {folder} is not a folder. Set OPENFRONT_DIR.")
    if not (folder / "src" / "core").is_dir():
        raise EngineError(f"{folder} is not a checkout of OpenFront: it has no src/core.")
    if not all((folder / "node_modules" / name).is_dir() for name in PACKAGES):
        advice = f"Run `npm ci --ignore-scripts` in {folder}"
        raise EngineError(f"OpenFront's packages are not installed. {advice}.")
    _executable()
    return folder


def _folder() -> Path:
    if not (given := os.environ.get("OPENFRONT_DIR")):
        raise EngineError(
            "No OpenFront checkout was given. Set OPENFRONT_DIR to a checkout of "
            f"openfrontio/OpenFrontIO, such as commit {source.PINNED}."
        )
    return Path(given).expanduser().resolve()


def _executable() -> str:
    advice = f"OpenFront's engine needs Node {OLDEST_NODE} or newer"
    if not (program := shutil.which("node")):
        raise EngineError(f"Node is not installed, or not on the PATH. {advice}.")
    try:
        said = subprocess.run([program, "--version"], capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise EngineError(f"Cannot run {program}: {error}. {advice}.") from None
    if not (version := re.match(r"v(\d+)\S*", said.stdout)):
        raise EngineError(f"{program} gave no version: {said.stderr.strip()[:200]!r}. {advice}.")
    if int(version[1]) < OLDEST_NODE:
        raise EngineError(f"{program} is too old: it is {version[0]}. {advice}.")
    return program


def _launch(code: source.Source) -> Child:
    contract = {name: value for name, value in vars(scene).items() if name.isupper()}
    contract["ORDERS"] = [{"name": name, **order._asdict()} for name, order in scene.ORDERS.items()]
    command = [_executable(), WORKER, code.folder, json.dumps(contract), code.checkout]
    scratch = [code.folder] if isinstance(code, source.Export) else []
    return Child(command, scratch=scratch, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


class Node:
    """A worker process. Get one from `connect`, and `release` it once for each time."""

    def __init__(self, commit: str | None) -> None:
        self.users = 0
        self._lock = threading.Lock()
        with ExitStack() as stack:
            self.source = stack.enter_context(closing(source.find(checkout(), commit)))
            self.child = stack.enter_context(_launch(self.source))
            if flaws := self.ask("load"):
                raise EngineError(f"{self.source.name} cannot be used. {flaws}")
            self._stack = stack.pop_all()

    def provide_map(self, name: object) -> None:
        """Before a game on that map is opened."""
        if isinstance(self.source, source.Export):
            self.source.add_map(self.ask("folder", map=name))

    def ask(self, command: str, body: bytes = b"", **request: Any) -> Any:
        """The worker's answer, which is a bytearray if it is binary."""
        text = json.dumps({"command": command, **request}, allow_nan=False).encode()
        with self._lock:
            try:
                self.child.process.stdin.write(_LENGTHS.pack(len(text), len(body)) + text + body)
                self.child.process.stdin.flush()
                head, data = map(self._read, _LENGTHS.unpack(self._read(_LENGTHS.size)))
                answer = json.loads(head)
            except (EOFError, OSError, ValueError):
                self.child.status(1)  # Lets it finish what it has to say.
                self.child.close()
                said = f"Node ended with status {self.child.status()}.\n{self.child.tail()}"
                raise EngineError(said.strip()) from None
            except BaseException:
                self.child.close()  # The next caller would get this one's answer.
                raise
        if "error" in answer:
            raise EngineError(answer["error"])
        return data or answer.get("value")

    def release(self) -> None:
        with _registry:
            self.users -= 1
            if not self.users:
                self._stack.close()

    def _read(self, size: int) -> bytearray:
        if self.child.process.stdout.readinto(data := bytearray(size)) < size:
            raise EOFError
        return data


_registry = threading.Lock()
_running: dict[tuple[int, Path, str | None], Node] = {}
_kept = ExitStack()
atexit.register(_kept.close)


def connect(commit: str | None = None) -> Node:
    """This process's worker for a commit, or else for the checkout as it is.

    It is checked and launched if need be.
    """
    key = os.getpid(), _folder(), commit  # A forked child must not talk on its parent's pipes.
    with _registry:
        if key not in _running or _running[key].child.status() is not None:
            _running[key] = Node(commit)
        _running[key].users += 1
        return _running[key]


def keep_running(commit: str | None) -> None:
    """Hold that worker until the next call, or until this process ends."""
    worker = connect(commit)
    with _kept.pop_all():
        _kept.callback(worker.release)
