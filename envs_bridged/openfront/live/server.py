"""The client's side of OpenFront's protocol: lobbies over HTTP, and games over a websocket."""

import contextlib
import http.client
import json
import re
import socket
import threading
import time
import uuid
from collections import deque
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from envs_bridged.openfront.simulation import Json, username
from rtsjax.base.errors import EngineError, UserError, require

from .wire import Wire

ANSWER_SECONDS = 15.0
PING_SECONDS = 5.0
MAX_BYTES = 64 * 2**20  # Of a message. The start of a game holds every turn so far.
# So many intents in so many seconds: the server's limits, with a margin for uneven delays.
LIMITS = ((10, 1.2), (150, 61.0))
GAME_ID = re.compile(r"[A-Za-z0-9]+")


class GameServer:
    """One worker of a server. No proxy is used, and no redirect is followed."""

    def __init__(self, url: str) -> None:
        self._client = require("websockets.sync.client", "openfront")
        try:
            parts = urlsplit(url)
            self._address = parts.hostname or "", parts.port or {"wss": 443}.get(parts.scheme, 80)
            valid = re.fullmatch(r"wss?://[\w.:\[\]-]+(/[\w/-]*)?", url, re.ASCII)
        except ValueError:
            valid = None
        if not (valid and self._address[0]):
            raise UserError(f"server must look like ws://127.0.0.1:3001, not {url!r}.")
        self.url = url.rstrip("/")
        self._token = str(uuid.uuid4())

    def create(self, config: Json) -> str:
        """The id of a new private lobby. From here on, `url` names the worker that has it."""
        lobby = self._request("POST", "/api/create_game", config)
        with self.parsing():
            game, worker = GAME_ID.findall(lobby["gameID"])[0], int(lobby["workerIndex"])
        if not urlsplit(self.url).path:
            self.url += f"/w{worker}"
        return game

    def settings(self, game: str) -> Json:
        """A lobby's GameConfig."""
        if not GAME_ID.fullmatch(game):
            raise UserError(f"game must be letters and digits, not {game!r}.")
        with self.parsing():
            return dict(self._request("GET", f"/api/game/{game}")["gameConfig"])

    @contextlib.contextmanager
    def join(self, game: str, name: str) -> Iterator["GameConnection"]:
        failure = require("websockets.exceptions", "openfront").WebSocketException
        with contextlib.ExitStack() as stack:
            wire = stack.enter_context(contextlib.closing(Wire()))
            try:
                plain = stack.enter_context(socket.create_connection(self._address, ANSWER_SECONDS))
                plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                plain.settimeout(None)
                sizes = {"max_size": MAX_BYTES, "max_queue": None}
                waits = {"open_timeout": ANSWER_SECONDS, "close_timeout": 2}
                opening = self._client.connect(self.url, sock=plain, **sizes, **waits)
                link = GameConnection(self, stack.enter_context(opening), wire)
            except (OSError, ValueError, failure) as error:
                raise UserError(f"Cannot open a websocket to {self.url}: {error}.") from None
            who = {"token": self._token, "username": username(name), "clanTag": None}
            link.send("join", gameID=game, turnstileToken=None, **who)
            stop = threading.Event()
            stack.callback(stop.set)
            threading.Thread(target=link.ping_until, args=[stop], daemon=True).start()
            yield link

    @contextlib.contextmanager
    def parsing(self) -> Iterator[None]:
        """Reports a failure to take a message apart as the server's fault."""
        try:
            yield
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
            raise UserError(
                f"{self.url} sent something that is not in OpenFront's protocol. "
                "Name a game worker (the first has port 3001) of the same commit as OPENFRONT_DIR."
            ) from None

    def _request(self, method: str, path: str, body: Json | None = None) -> Json:
        secure = self.url.startswith("wss:")
        kind = http.client.HTTPSConnection if secure else http.client.HTTPConnection
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        try:
            with contextlib.closing(kind(*self._address, timeout=ANSWER_SECONDS)) as connection:
                text = json.dumps(body) if body else None
                connection.request(method, urlsplit(self.url).path + path, text, headers)
                response = connection.getresponse()
                data = response.read(MAX_BYTES)
        except (OSError, UnicodeError, http.client.HTTPException) as error:
            raise UserError(f"Cannot reach {self.url}: {error}. Is the server running?") from None
        if response.status != 200:
            advice = {
                401: " Only a development server (GAME_ENV=dev) admits agents.",
                404: " Check game=, and that server= names its worker: the first has port 3001.",
            }.get(response.status, "")
            said = data[:200].decode(errors="replace")
            raise UserError(f"{self.url} answered {path} with {response.status} {said!r}.{advice}")
        with self.parsing():
            return json.loads(data)


class GameConnection:
    """A place in a lobby, and then in its game. What ends either raises a `UserError`."""

    def __init__(self, server: GameServer, websocket: Any, wire: Wire) -> None:
        self.server, self._socket = server, websocket
        self._wire = wire
        self._sent: deque[float] = deque(maxlen=max(count for count, _ in LIMITS))  # Send times.
        self._closed = require("websockets.exceptions", "openfront").ConnectionClosed

    def send(self, kind: str, **fields: Any) -> None:
        with contextlib.suppress(self._closed):  # `receive` tells why, after what came before.
            self._socket.send(self._wire.encode({"type": kind, **fields}))

    def send_intent(self, intent: Json) -> bool:
        """False if it was dropped, to keep within the rate limits. Later it would be stale."""
        now = time.monotonic()
        if any(len(self._sent) >= most and now - self._sent[-most] < span for most, span in LIMITS):
            return False
        self._sent.append(now)
        self.send("intent", intent={k: v for k, v in intent.items() if k != "clientID"})
        return True

    def ping_until(self, stop: threading.Event) -> None:
        with contextlib.suppress(EngineError):  # Node has ended, which `receive` reports.
            while not stop.wait(PING_SECONDS):
                self.send("ping")

    def receive(self, seconds: float | None) -> Json | None:
        try:
            frame = self._socket.recv(seconds)
        except TimeoutError:
            return None
        except self._closed as error:
            reason = f": {error.rcvd.reason!r}" if error.rcvd and error.rcvd.reason else ""
            raise UserError(f"The connection to {self.server.url} has ended{reason}.") from None
        with self.server.parsing():
            message = self._wire.decode(frame)
            if message["type"] == "error":
                said = " ".join(str(message[key]) for key in ("error", "message") if key in message)
                raise UserError(f"{self.server.url} reports an error: {said!r:.300}.")
            if message["type"] == "desync":
                raise UserError(
                    f"The server reports a desync at turn {message['turn']:d}: our hash is not "
                    f"that of {message['clientsWithCorrectHash']:d} of its "
                    f"{message['totalActiveClients']:d} clients. All must run one engine commit."
                )
        return message

    def await_start(self, players: int | None, seconds: float) -> Json:
        """The `start` message. A lobby's creator starts the game once `players` are in."""
        deadline = time.monotonic() + seconds
        present = 0
        while time.monotonic() < deadline:
            if not (message := self.receive(ANSWER_SECONDS)):
                raise UserError(f"{self.server.url} has been silent for {ANSWER_SECONDS:g} s.")
            if message["type"] == "start":
                return message
            if message["type"] == "lobby_info":
                with self.server.parsing():
                    present = len(message["lobby"]["clients"])
                if players and present >= players:
                    self.send_intent({"type": "toggle_game_start_timer"})
                    players = None  # A second one would call the start off.
        raise UserError(
            f"The game has not started within wait_seconds={seconds:g}. In the lobby: {present}."
        )
