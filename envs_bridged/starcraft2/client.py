"""A connection to one process of the game, which is launched here or was running already."""

import contextlib
import os
import socket
import sys
import tempfile
import time
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from rtsjax.base.errors import EngineError, require
from rtsjax.base.processes import Child

from . import install
from .install import Version

LOOPBACK = "127.0.0.1"
TIMEOUT = 360.0  # Seconds for an answer or a launch, by default.
MAX_BYTES = 2**27  # Of a response.
OVER = "game has already ended"  # Said to a step or an action, though the status was `in_game`.
Servers = Sequence[str]  # Each as HOST:PORT.


class Lost(EngineError):
    """The game does not start, has died, hangs, or has dropped the connection."""


def protocol() -> ModuleType:
    return require("s2clientprotocol.sc2api_pb2", "starcraft2")


class Client:
    """Each `send` is followed by one `answers`. Any failure is an `EngineError`."""

    def __init__(
        self, servers: Servers, timeout: float, version: Version | None = None, human: bool = False
    ) -> None:
        """Connect to the first of the `servers` that is free, or with none to a game that it
        launches. It is then free for a new game, whatever an earlier user left behind."""
        self.timeout = timeout
        self.human = human  # A person plays on it.
        self.status = "unknown"
        self._failure = require("websockets.exceptions", "starcraft2").WebSocketException
        self._number = 0  # Of the last request.
        with contextlib.ExitStack() as self._stack:
            game = None
            if not servers:
                servers = [f"{LOOPBACK}:{(port := free_ports(1)[0])}"]
                game = self._launch(port, version)
            deadline = time.monotonic() + timeout
            while not any(map(self._open, servers)):
                if (ended := game and game.status() is not None) or time.monotonic() > deadline:
                    late = f"took no connection at {' or '.join(servers)} in {timeout:g} s"
                    said = (game and game.tail()) or "A game takes one at a time."
                    raise Lost(f"StarCraft II {'ended as it started' if ended else late}. {said}")
                time.sleep(0.1)
            self.ask("ping")
            if game:
                self._stack.callback(self._quit, game)
            self._stack = self._stack.pop_all()
        if self.status != "launched":
            with contextlib.suppress(EngineError):  # If it matters, the next request says so.
                self.ask("leave_game")

    def ask(self, name: str, **fields: Any) -> Any:
        self.send(name, **fields)
        return answers([self])[0]

    def send(self, name: str, **fields: Any) -> None:
        self._number += 1
        self.asked = name
        request = protocol().Request(id=self._number, **{name: fields})
        try:
            self._link.send(request.SerializeToString())
        except (OSError, self._failure) as error:
            raise Lost(f"StarCraft II was gone before {name}: {error}.") from None

    def poll(self) -> list[Any]:
        """A list of the response's payload, or soon an empty one."""
        try:
            response = protocol().Response.FromString(self._link.recv(0.05))
        except TimeoutError:
            return []
        except (OSError, self._failure) as error:
            raise Lost(f"StarCraft II was gone during {self.asked}: {error}.") from None
        late = response.HasField("id") and response.id != self._number  # As after Ctrl-C.
        return [] if late else [self._payload(response)]

    def close(self) -> None:
        """A game that was launched here ends. Any other keeps running."""
        self._stack.close()

    def _launch(self, port: int, version: Version | None) -> Child:
        program, root = install.program(version)
        folder = tempfile.TemporaryDirectory(prefix="rtsjax-sc2-", ignore_cleanup_errors=True)
        scratch = self._stack.enter_context(folder)
        command = [program, "-listen", LOOPBACK, "-port", str(port)]
        command += ["-dataDir", f"{root}{os.sep}", "-tempDir", f"{scratch}{os.sep}"]
        if version and version.data:
            command += ["-dataVersion", version.data.upper()]
        if sys.platform != "linux":
            command += ["-displayMode", str(int(self.human))]
        libraries = filter(None, (os.environ.get("LD_LIBRARY_PATH"), str(root / "Libs")))
        environment = os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(libraries)}
        cwd = root / "Support64" if sys.platform == "win32" else None  # Its libraries are there.
        game = Child(command, scratch=[scratch], env=environment, cwd=cwd)
        return self._stack.enter_context(game)

    def _open(self, server: str) -> bool:
        """A game refuses if it is busy, or starting, when it may also answer 404."""
        sockets = require("websockets.sync.client", "starcraft2")
        # A game that is loading answers no ping. It never closes its end either.
        options = {"ping_interval": None, "close_timeout": 0.5, "compression": None, "proxy": None}
        with contextlib.suppress(OSError, EOFError, self._failure):
            opening = sockets.connect(f"ws://{server}/sc2api", max_size=MAX_BYTES, **options)
            self._link = self._stack.enter_context(opening)
            return True
        return False

    def _quit(self, game: Child) -> None:
        """That request gets no answer."""
        with contextlib.suppress(Exception):
            self._link.send(protocol().Request(quit={}).SerializeToString())
            game.status(2)

    def _payload(self, response: Any) -> Any:
        name = self.asked
        known = response.HasField("status")
        self.status = protocol().Status.Name(response.status) if known else "unknown"
        if not response.HasField(name):  # Beside a payload, `error` holds only warnings.
            said = " ".join(response.error)
            if name in ("step", "action", "leave_game") and OVER in said.lower():
                self.status = "ended"
                return None
            raise EngineError(f"StarCraft II refused {name} while {self.status}: {said}")
        payload = getattr(response, name)
        if hasattr(payload, "error") and payload.HasField("error"):  # Unset, it reads as an error.
            details = getattr(payload, "error_details", "")
            cause = f"{type(payload).Error.Name(payload.error)}. {details}".strip()
            raise EngineError(f"StarCraft II refused {name}: {cause}")
        return payload


def answers(clients: Sequence[Client]) -> list[Any]:
    """Each one's payload, or None if its game had ended.

    They are heard in turn, since a game waits for ever for an opponent that has failed.
    """
    found: list[list[Any]] = [[] for _ in clients]
    deadline = time.monotonic() + (limit := clients[0].timeout)
    while not all(found := [own or each.poll() for own, each in zip(found, clients, strict=True)]):
        if time.monotonic() > deadline:
            name = clients[0].asked
            raise Lost(f"StarCraft II did not answer {name} in {limit:g} s (env.engines.timeout).")
    return [own[0] for own in found]


def free_ports(count: int) -> list[int]:
    """For both TCP and UDP, over which two games talk."""
    ports: list[int] = []
    with contextlib.ExitStack() as stack:
        while len(ports) < count:
            address = stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()
            with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as other:
                other.bind(address)
                ports.append(address[1])
    return ports
