"""The games inside a replay page, and a recorded one of each kind."""

import base64
import gzip
import json
import re
from pathlib import Path

HERE = Path(__file__).parent
# Each is one game of `unpack`, as gzipped JSON.
RECORDED = {
    # The second game of tests/envs_native/orbitwars/test_viewer.py, with its policy.
    "orbitwars": HERE / "orbitwars.json.gz",
    # 702 turns on the stand-in for the engine in tests/envs_bridged/openfront, with a blank policy.
    "openfront": HERE / "openfront.json.gz",
    # A game on the real engine, without its map.
    "openra": HERE.parent / "envs_bridged" / "openra" / "reel.json.gz",
}


def unpack(page):
    """Each game of a page, as `rtsjax.viewer.page.fill` was given it."""
    blocks = re.findall(r'id="game-\d+">(.*?)<', page)
    return [json.loads(gzip.decompress(base64.b64decode(block))) for block in blocks]


def recorded(name):
    return json.loads(gzip.decompress(RECORDED[name].read_bytes()))
