"""The games inside a replay page, and recorded stories of each kind."""

import base64
import dataclasses
import gzip
import json
import re
from pathlib import Path

from rtsjax.viewer import Event, Player, Story

HERE = Path(__file__).parent


def unpack(page):
    """Each game of a page, as a dict of its `Story`'s fields."""
    blocks = re.findall(r'id="game-\d+">(.*?)<', page)
    return [json.loads(gzip.decompress(base64.b64decode(block))) for block in blocks]


def story_of(fields):
    players = [Player(**each) for each in fields["players"]]
    events = [Event(**e) if isinstance(e, dict) else Event(*e) for e in fields["events"]]
    return Story(**fields | {"players": players, "events": events})


def recorded(game):
    """Each game's tests say how its file was made."""
    return [*map(story_of, json.loads(gzip.decompress((HERE / f"{game}.json.gz").read_bytes())))]


def record(game, stories):
    text = json.dumps([*map(dataclasses.asdict, stories)], separators=(",", ":"), default=list)
    (HERE / f"{game}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
