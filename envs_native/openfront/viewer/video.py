"""Stories as one WebM video, which follows the first seat."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rtsjax.base.errors import require
from rtsjax.viewer import Story
from rtsjax.viewer.story import FOLLOWED

from .chronicle import Json
from .territories import decode_runs, to_rgb
from .words import CREDIT, order_words

if TYPE_CHECKING:
    from rtsjax.policy import Policy

WIDTH, HEIGHT, PANEL, LINE = 1120, 720, 400, 19  # Pixels.
RATE = 10  # Frames a second.
PAPER, INK, FAINT, BAR = "#12161c", "#e4e8ee", "#93a1b3", "#2d4a6b"
LEADERS = 10  # Players in the table.
OPTIONS = 5  # Orders whose probabilities are shown.
LINES = 6  # Of orders given.
MARKS = " CDFMSPWAHVb"  # For each kind of unit.
ROOM = 12  # Pixels from a name to the edge of its land, below which it is left out.

Colour = tuple[int, ...]


def film(stories: Iterable[Story], policy: "Policy | None", out: Path, comment: str) -> None:
    av = require("av", "openfront")
    require("PIL", "openfront")
    with out.open("wb") as file, av.open(file, "w", format="webm") as video:
        video.metadata["comment"] = comment
        options = {"crf": "30", "b": "0", "deadline": "realtime", "cpu-used": "8"}
        stream = video.add_stream("libvpx-vp9", RATE, options)
        stream.width, stream.height, stream.pix_fmt = WIDTH, HEIGHT, "yuv420p"
        for story in stories:
            for picture in _pictures(story, policy.name if policy else ""):
                video.mux(stream.encode(av.VideoFrame.from_image(picture)))
        video.mux(stream.encode())


def _pictures(story: Story, agent: str) -> Iterator[Any]:
    from PIL import Image, ImageDraw, ImageFont

    rows, columns = story.board["shape"]
    font = ImageFont.load_default(14)
    ground = np.array(story.board["ground"])[decode_runs(story.board["terrain"], columns)]
    colours = [to_rgb(player.colour or FOLLOWED) for player in story.players]
    if story.players and story.players[0].seated:
        colours[0] = to_rgb(FOLLOWED)
    by_row = np.array([(0, 0, 0), *colours])
    zoom = min((WIDTH - PANEL) / columns, HEIGHT / rows)
    size = round(columns * zoom), round(rows * zoom)
    tile = zoom / story.board["step"]
    owner = np.zeros((rows, columns), int)
    for number, frame in enumerate(story.frames):
        changes = decode_runs(frame["changes"], columns)
        owner = np.where(changes > 0, changes - 1, owner)
        edge = (owner != np.roll(owner, -1, 0)) | (owner != np.roll(owner, -1, 1))
        held = by_row[owner] * np.where(edge, 0.6, 1)[..., None]
        pixels = np.where(owner[..., None] > 0, held, ground).astype(np.uint8)
        picture = Image.new("RGB", (WIDTH, HEIGHT), PAPER)
        picture.paste(Image.fromarray(pixels).resize(size, Image.Resampling.NEAREST))
        pen = ImageDraw.Draw(picture, "RGBA")
        pen.font = font
        opinion = frame["opinions"][0] if frame["opinions"] else None
        for unit in frame["units"]:
            x, y = tile * np.array(unit["at"])
            pen.ellipse((x - 8, y - 8, x + 8, y + 8), colours[unit["owner"]], "black")
            pen.text((x, y), MARKS[unit["kind"]], "black", anchor="mm")
        for player, x, y, room in frame["names"]:
            if room * tile >= ROOM:
                name = _plain(story.players[player].name)
                spot = x * tile, y * tile
                pen.text(spot, name, anchor="mm", stroke_width=1, stroke_fill="black")
        if opinion and opinion["site"]:
            _draw_heat(pen, story.board, opinion["site"], tile)
        pen.rectangle((WIDTH - PANEL, 0, WIDTH, HEIGHT), PAPER)
        lines = [
            *_standings(story, number, colours),
            *(_choices(story, opinion, agent, colours) if opinion else []),
            *_orders(story, frame, waits=bool(opinion)),
        ]
        for place, line in enumerate(lines):
            _write(pen, 8 + place * LINE, **line)
        if CREDIT in story.about:
            _write(pen, HEIGHT - LINE - 4, CREDIT, ink=FAINT)
        yield picture


def _draw_heat(pen: Any, board: Json, site: Json, tile: float) -> None:
    """A white square on each block, larger for a likelier one, and a ring on the likeliest."""
    side = tile * board["block"]
    heat = decode_runs(site["heat"], board["blocks"][1])
    for row, column in np.argwhere(heat).tolist():
        x, y = (column + 0.5) * side, (row + 0.5) * side
        half = 0.4 * side * np.sqrt(heat[row, column] / board["hottest"])
        pen.rectangle(
            (x - half, y - half, x + half, y + half), "white", "black" if half > 2 else None
        )
    x, y = tile * np.array(site["best"])
    radius = max(side, 12)
    pen.ellipse((x - radius, y - radius, x + radius, y + radius), outline="white", width=2)


def result(story: Story) -> list[str]:
    """The first seat's elimination, if that was its fate, and then the game's end."""
    lines = []
    for seat in story.players[:1]:
        if seat.seated and seat.eliminated_at is not None:
            by = seat.eliminated_by
            lines.append(f"{seat.name} was eliminated at turn {seat.eliminated_at}")
            lines.append("" if by is None else f"by {story.players[by].name}")
    winners = [player.name for player in story.players if player.result == "won"]
    others = f" and {len(winners) - 1} more" if len(winners) > 1 else ""
    if winners:
        lines += [f"{winners[0]}{others} won,", story.ending]
    return [line for line in lines if line] or ["The record ends with no winner"]


def _standings(story: Story, number: int, colours: Sequence[Colour]) -> Iterator[Json]:
    yield {"text": story.file, "figure": f"turn {story.times[number]}"}
    yield from ({"text": line} for line in result(story))
    yield {"text": "Player", "figure": "land, troops, gold", "ink": FAINT}
    figures = {
        index: [curve[number] for curve in player.curves.values()]
        for index, player in enumerate(story.players)
        if number < len(player.curves["Land %"])
    }
    ranked = sorted(figures, key=lambda index: -figures[index][0])
    listed = sorted(ranked, key=lambda index: not story.players[index].seated)[:LEADERS]
    for place, index in enumerate(ranked, 1):
        if index in listed:
            land, troops, gold = figures[index]
            yield {
                "text": f"{place}. {story.players[index].name}",
                "figure": f"{land:.1f}%   {troops:,}   {gold:,}",
                "colour": colours[index],
            }


def _choices(story: Story, opinion: Json, agent: str, colours: Sequence[Colour]) -> Iterator[Json]:
    yield {"text": f"{agent[-20:]} as {story.players[0].name}", "ink": FAINT}
    yield {"text": f"Value {opinion['value']}, win {opinion['win']:.1%}"}
    yield from ({"text": name, "prob": prob} for name, prob in opinion["orders"][:OPTIONS])
    if aim := opinion["aim"]:
        yield {"text": f"Targets of {aim['order']} ({aim['chance']:.1%})", "ink": FAINT}
        for index, prob in aim["targets"]:
            if index is None:
                yield {"text": "free land", "prob": prob}
            else:
                yield {"text": story.players[index].name, "prob": prob, "colour": colours[index]}
    if site := opinion["site"]:
        text = f"White on the map: sites of {site['order']} ({site['chance']:.1%})"
        yield {"text": text, "ink": FAINT}


def _orders(story: Story, frame: Json, waits: bool) -> Iterator[Json]:
    """If the seat `waits`, a decision without an order is listed too."""
    yield {"text": "Orders given", "ink": FAINT}
    orders = [order for order in frame["orders"] if order["by"] == 0]
    if waits and all("later" in order for order in orders):
        yield {"text": "wait"}
    for order in orders[: LINES - 1]:
        name = story.players[order["player"]].name if "player" in order else None
        later = f"later, at turn {order['later']}: " if "later" in order else ""
        yield {"text": later + order_words(order | {"player": name})}


def _plain(text: str) -> str:
    """Pillow's own font has no accents."""
    return unicodedata.normalize("NFKD", " ".join(text.split())).encode("ascii", "ignore").decode()


def _write(
    pen: Any,
    y: int,
    text: str,
    figure: str = "",
    prob: float | None = None,
    colour: Colour | None = None,
    ink: str = INK,
) -> None:
    left, right = WIDTH - PANEL + 26, WIDTH - 10
    if prob is not None:
        figure = f"{prob:.1%}"
        pen.rectangle((left, y, left + prob * (right - left), y + LINE - 2), BAR)
    if colour:
        pen.rectangle((left - 18, y + 2, left - 6, y + 14), colour)
    pen.text((left, y), _plain(text)[: 54 - len(figure)], ink)
    pen.text((right, y), figure, ink, anchor="ra")
