"""Our own copy of a server's game. The server sends each turn's intents, and never any state."""

from collections import deque

from envs_bridged.openfront.simulation import Json, Simulation

from .server import GameConnection

BATCH = 100  # Turns played between two looks at the socket.


class Lockstep:
    def __init__(self, link: GameConnection, game: Simulation, missed: list[Json]) -> None:
        self.link, self.game = link, game
        self.turn = 0
        self._waiting: deque[list[Json]] = deque()
        for turn in missed:
            self._queue(turn)

    def advance(self, end: int | None = None) -> None:
        """Wait for a turn, and play all that have come, but none from `end` on."""
        while not self._waiting:
            self._receive(None)
        count = min(len(self._waiting), BATCH, BATCH if end is None else end - self.turn)
        for checksum in self.game.play([self._waiting.popleft() for _ in range(count)]):
            if checksum is not None:
                self.link.send("hash", hash=checksum, turnNumber=self.turn)
            self.turn += 1

    def behind(self) -> int:
        """The turns that have come and are yet to be played."""
        while self._receive(0):
            pass
        return len(self._waiting)

    def _receive(self, seconds: float | None) -> bool:
        message = self.link.receive(seconds)
        if message and message["type"] == "turn":
            self._queue(message.get("turn", {}))
        return message is not None

    def _queue(self, turn: Json) -> None:
        with self.link.server.parsing():
            if turn["turnNumber"] != self.turn + len(self._waiting):
                raise ValueError("A turn is missing, or has come twice.")
            self._waiting.append(list(turn["intents"]))
