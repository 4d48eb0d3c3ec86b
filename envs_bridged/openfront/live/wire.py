"""One connection's websocket frames, as the checkout's own code writes and reads them."""

from envs_bridged.openfront import node
from envs_bridged.openfront.simulation import Json


class Wire:
    def __init__(self) -> None:
        self._node = node.connect()
        self._players: list[Json] | None = None  # Binary frames refer to them by their place.

    def encode(self, message: Json) -> str | bytes:
        """A text frame or a binary one."""
        frame = self._node.ask("encode", message=message, players=self._players)
        return frame if isinstance(frame, str) else bytes(frame)

    def decode(self, frame: str | bytes) -> Json:
        """Raises a ValueError if it is not one of the server's messages."""
        data = frame.encode() if isinstance(frame, str) else frame
        message = self._node.ask("decode", data, players=self._players)
        if message is None:
            raise ValueError("The checkout cannot read this frame.")
        if message["type"] == "start":
            players = message["gameStartInfo"]["players"]
            self._players = [{"clientID": player["clientID"]} for player in players]
        return message

    def close(self) -> None:
        self._node.release()
