import json
from contextlib import closing
from pathlib import Path

import pytest

from envs_bridged.openfront.live.wire import Wire
from rtsjax.base.errors import EngineError

START = json.loads(Path(__file__).with_name("messages.json").read_text())["start"][0]
PING = {"type": "ping"}

# An encoding of our own, under the names that later commits export. A frame is the number of
# players in the context, then JSON backwards. Like an encoder's, it is part of a larger buffer.
BINARY = """
export const createGameWireContext = (players) => ({ count: players.length });
export function encodeClientMessage(message, context) {
  const text = new TextEncoder().encode(JSON.stringify(message)).reverse();
  return Uint8Array.of(255, context?.count ?? 0, ...text).subarray(1);
}
export function decodeServerMessage(bytes, context) {
  if (bytes[0] !== (context?.count ?? 0)) throw new Error("Wrong context");
  return JSON.parse(new TextDecoder().decode(bytes.slice(1).reverse()));
}
"""


def binary(message, players):
    return bytes([players]) + json.dumps(message, separators=(",", ":")).encode()[::-1]


def test_text_frames_go_through_the_checkouts_schemas(copied):
    (copied / "src/core/ZbinWire.ts").unlink(missing_ok=True)
    with closing(Wire()) as wire:
        assert wire.encode(PING) == '{"type":"ping"}'
        assert wire.decode(json.dumps(START)) == START
        with pytest.raises(EngineError, match="refuses our hash message: turnNumber"):
            wire.encode({"type": "hash", "hash": 1})
        for frame in ("", "<html>", '{"type": "turn"}', binary(PING, 0)):
            with pytest.raises(ValueError, match="cannot read this frame"):
                wire.decode(frame)


def test_binary_frames_go_through_the_checkouts_encoder(copied):
    (copied / "src/core/ZbinWire.ts").write_text(BINARY)
    with closing(Wire()) as wire:
        assert wire.encode(PING) == binary(PING, players=0)
        assert wire.decode(binary(START, players=0)) == START
        assert wire.encode(PING) == binary(PING, players=2)
        assert wire.decode(binary(PING, players=2)) == PING
        with pytest.raises(ValueError, match="cannot read this frame"):
            wire.decode(json.dumps(PING))


def test_half_an_encoder_is_refused(copied):
    (copied / "src/core/ZbinWire.ts").write_text(BINARY.replace("decodeServer", "readServer"))
    with pytest.raises(EngineError, match=r"lacks decodeServerMessage in src/core/ZbinWire\.ts"):
        Wire()
