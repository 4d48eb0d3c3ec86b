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

from rtsjax.base.errors import UserError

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
        fields = vars(story) | {"players": players, "events": events}
        try:
            blocks.append(_block(f"game-{number}", fields))
        except ValueError:
            raise UserError(f"The story of {story.file} holds a NaN or an infinity.") from None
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


def following(page: str, name: str) -> tuple[str, str]:
    """The page, made to follow the player most like `name` at first, and that player's name."""
    if not (found := re.search(r'<script type="text/plain" id="contents">(.*?)</script>', page)):
        raise UserError("This game has a page of its own making. Leave out follow=.")
    contents = json.loads(gzip.decompress(base64.b64decode(found[1])))
    contents["followed"] = _followed(contents["games"], name)
    return page.replace(found[0], _block("contents", contents), 1), contents["followed"]


def _brief(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in BULKY}


def _followed(summaries: list[dict[str, Any]], wanted: str) -> str:
    """The name most like `wanted`, or else the one in most games, and then in fewest seats."""
    tables = [[each["name"] for each in game["players"] if each["seated"]] for game in summaries]
    games = Counter(name for table in tables for name in set(table))
    seats = Counter(name for table in tables for name in table)

    def rank(name: str) -> tuple[float, ...]:
        return name == wanted, *_likeness(name, wanted), games[name], -seats[name]

    return max(seats, key=rank, default="")


def _likeness(*names: str) -> tuple[int, float]:
    """The letters of one with which the other ends, and their share of common words.

    An engine may respell a name or keep only its end, and a path has many forms.
    """
    first, second = (re.findall(r"[^\W_]+", name.casefold()) for name in names)
    shorter, longer = sorted(map("".join, (first, second)), key=len)
    common = len({*first} & {*second}) / max(len({*first, *second}), 1)
    return len(shorter) * longer.endswith(shorter), common


def _read(name: str) -> str:
    return (resources.files(__package__) / "shell" / name).read_text(encoding="utf-8")


def _block(name: str, data: Any) -> str:
    """In base64, no player's name can end the element that it is stored in."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False, default=_plain)
    packed = base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()
    return f'<script type="text/plain" id="{name}">{packed}</script>'


def _plain(values: Any) -> Any:
    return list(values) if isinstance(values, range) else values.tolist()
