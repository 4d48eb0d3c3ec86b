"""The shell, a game's drawing and its stories, as one HTML page that needs no network."""

import base64
import gzip
import json
import re
from collections import Counter
from collections.abc import Iterable
from importlib import resources
from string import Template
from typing import TYPE_CHECKING, Any

from .story import COLOURS, Story

if TYPE_CHECKING:
    from rtsjax.policy import Policy

SCRIPTS = "elements words story board labels timeline panels links page keys"  # In their order.
# The fields of a story and its players that the list of games does without.
BULKY = ("frames", "times", "events", "board", "curves", "win", "actions", "choices")


def replay_page(drawing: str, stories: Iterable[Story], policy: "Policy | None" = None) -> str:
    """A page that tells `stories`. `drawing` is the JavaScript that paints a frame.

    `policy` is the one whose estimates the stories hold. The page follows its seat, if it has one.
    """
    summaries = []
    blocks = []
    for number, story in enumerate(stories):
        story.check()
        players = [*map(vars, story.players)]
        events = [event._asdict() for event in story.events]
        blocks.append(
            _block(f"game-{number}", vars(story) | {"players": players, "events": events})
        )
        summary = {"players": [*map(_brief, players)], "end": story.times[-1]}
        summaries.append(_brief(vars(story)) | summary)
    contents = {
        "games": summaries,
        "agent": policy and str(policy),
        "followed": _followed(summaries, policy.name if policy else ""),
        "colours": COLOURS,
    }
    return Template(_read("page.html")).substitute(
        style=_read("page.css"),
        shell="".join(_read(f"{name}.js") for name in SCRIPTS.split()),
        drawing=drawing,
        data="\n".join([_block("contents", contents), *blocks]),
    )


def _brief(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in BULKY}


def _followed(summaries: list[dict[str, Any]], agent: str) -> str:
    """The agent's name in the games, or else the name in most games, and then in fewest seats."""
    tables = [[each["name"] for each in game["players"] if each["seated"]] for game in summaries]
    games = Counter(name for table in tables for name in set(table))
    seats = Counter(name for table in tables for name in table)
    words = _words(agent)

    def likeness(name: str) -> int:
        """An engine may respell a name, and a path may be given from another folder."""
        own = _words(name)
        shared = min(len(own), len(words))
        return shared if own[-shared:] == words[-shared:] else 0

    def rank(name: str) -> tuple[int, ...]:
        return name == agent, likeness(name), games[name], -seats[name]

    return max(seats, key=rank, default="")


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name)


def _read(name: str) -> str:
    return (resources.files(__package__) / "shell" / name).read_text(encoding="utf-8")


def _block(name: str, data: Any) -> str:
    """In base64, no player's name can end the element that it is stored in."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False, default=_plain)
    packed = base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()
    return f'<script type="text/plain" id="{name}">{packed}</script>'


def _plain(values: Any) -> Any:
    return list(values) if isinstance(values, range) else values.tolist()
