"""A game's viewer with its replays inside, as one HTML page that needs no network."""

import base64
import gzip
import json
from importlib import resources
from typing import Any


def fill(package: str, reels: list[Any]) -> str:
    """The package's viewer.html. In base64, no name can end the element that it is stored in."""
    text = json.dumps(reels, separators=(",", ":"))
    packed = base64.b64encode(gzip.compress(text.encode(), mtime=0)).decode()
    blank = resources.files(package).joinpath("viewer.html").read_text(encoding="utf-8")
    return blank.replace("<!-- reels -->", packed)
