"""The shell, a game's viewer and its replays, as one HTML page that needs no network."""

import base64
import gzip
import json
from collections.abc import Iterable
from importlib import resources
from string import Template
from typing import Any


def fill(package: str, games: Iterable[dict[str, Any]]) -> str:
    """A page that plays `games` with the package's viewer.js, and its viewer.css if it has one.

    Each game has `file`, `result`, `frames` and whatever else its viewer reads: see shell.js.
    """
    labels = []
    blocks = []
    for index, game in enumerate(games):
        labels.append(f"{game['file']}: {game['result']}")
        blocks.append(_block(f"game-{index}", game))
    return Template(_read(__package__, "shell.html")).substitute(
        style=_read(__package__, "shell.css") + _read(package, "viewer.css"),
        script=_read(__package__, "shell.js") + _read(package, "viewer.js"),
        data="\n".join([_block("labels", labels), *blocks]),
    )


def _read(package: str, name: str) -> str:
    file = resources.files(package) / name
    return "" if name == "viewer.css" and not file.is_file() else file.read_text(encoding="utf-8")


def _block(name: str, data: Any) -> str:
    """In base64, no player's name can end the element that it is stored in."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    packed = base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()
    return f'<script type="text/plain" id="{name}">{packed}</script>'
