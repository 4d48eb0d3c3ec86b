"""GameRecords as one WebM video."""

import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from envs_bridged.openfront.simulation import Json
from rtsjax.base.errors import require

from .frames import decode_runs, reels

if TYPE_CHECKING:
    from rtsjax.policy import Policy

WIDTH, HEIGHT, PANEL, LINE = 1120, 720, 400, 19  # Pixels.
RATE = 10  # Frames a second.
PAPER, INK, FAINT, BAR, PINK = "#12161c", "#e4e8ee", "#93a1b3", "#2d4a6b", (255, 40, 160)


def write_video(paths: Sequence[Path], policy: "Policy | None", out: Path, comment: str) -> None:
    av = require("av", "openfront")
    require("PIL", "openfront")
    with out.open("wb") as file, av.open(file, "w", format="webm") as video:
        video.metadata["comment"] = comment
        options = {"crf": "30", "b": "0", "deadline": "realtime", "cpu-used": "8"}
        stream = video.add_stream("libvpx-vp9", RATE, options)
        stream.width, stream.height, stream.pix_fmt = WIDTH, HEIGHT, "yuv420p"
        for game in reels(paths, policy):
            for picture in _pictures(game):
                video.mux(stream.encode(av.VideoFrame.from_image(picture)))
        video.mux(stream.encode())


def _pictures(game: Json) -> Iterator[Any]:
    from PIL import Image, ImageDraw, ImageFont

    rows, columns = game["shape"]
    players = game["players"]
    font = ImageFont.load_default(14)
    ground = np.array(game["ground"])[decode_runs(game["terrain"], columns)]
    colours = np.array([players[row].get("colour", (0, 0, 0)) for row in range(len(players))])
    zoom = min((WIDTH - PANEL) / columns, HEIGHT / rows)
    size = round(columns * zoom), round(rows * zoom)
    tile = zoom / game["step"]
    owner = np.zeros((rows, columns), int)
    for frame in game["frames"]:
        changes = decode_runs(frame["changes"], columns)
        owner = np.where(changes > 0, changes - 1, owner)
        edge = (owner != np.roll(owner, -1, 0)) | (owner != np.roll(owner, -1, 1))
        held = colours[owner] * np.where(edge, 0.6, 1)[..., None]
        pixels = np.where(owner[..., None] > 0, held, ground).astype(np.uint8)
        picture = Image.new("RGB", (WIDTH, HEIGHT), PAPER)
        picture.paste(Image.fromarray(pixels).resize(size, Image.Resampling.NEAREST))
        pen = ImageDraw.Draw(picture, "RGBA")
        pen.font = font
        policy = frame["opinions"][0] if frame["opinions"] else None
        if policy and "heat" in policy:
            heat = decode_runs(policy["heat"], policy["columns"])
            side = tile * game["block"]
            for y, x in np.argwhere(heat).tolist():
                box = x * side, y * side, (x + 0.85) * side, (y + 0.85) * side
                pen.rectangle(box, (*PINK, 10 * int(heat[y, x])))
        for kind, row, x, y in frame["units"]:
            x, y = x * tile, y * tile
            pen.ellipse((x - 8, y - 8, x + 8, y + 8), tuple(players[row]["colour"]), "black")
            pen.text((x, y), game["marks"][kind], "black", anchor="mm")
        for number, line in enumerate(_panel(game, frame, policy)):
            _write(pen, 8 + number * LINE, **line)
        _write(pen, HEIGHT - LINE - 4, "Map: OpenFront, CC BY-SA 4.0", ink=FAINT)
        yield picture


def _panel(game: Json, frame: Json, policy: Json | None) -> Iterator[Json]:
    players, last = game["players"], game["frames"][-1]
    yield {"text": f"{game['file']}, {game['map']}", "figure": f"turn {frame['turn']}"}
    yield {"text": game["result"] * (frame is last), "figure": "land, troops, gold", "ink": FAINT}
    for place, row, land, troops, gold in frame["leaders"]:
        text, figure = f"{place}. {players[row]['name']}", f"{land}%   {troops:,}   {gold:,}"
        yield {"text": text, "figure": figure, "colour": players[row]["colour"]}
    if policy:
        yield {"text": f"{game['agent'][-20:]} as {players[1]['name']}", "ink": FAINT}
        yield {"text": f"Value {policy['value']}, win {policy['win']:.1%}"}
        yield from ({"text": name, "prob": prob} for name, prob in policy["orders"])
        if "aim" in policy:
            yield {"text": f"Target of {policy['aim']}", "ink": FAINT}
            for row, prob in policy["targets"]:
                player = players[row]
                yield {"text": player["name"], "prob": prob, "colour": player.get("colour")}
        if "site" in policy:
            yield {"text": f"Pink on the map: sites of {policy['site']}", "ink": FAINT}
    yield {"text": "Orders given", "ink": FAINT}
    yield from ({"text": order} for order in frame["orders"])


def _write(
    pen: Any,
    y: int,
    text: str,
    figure: str = "",
    prob: float | None = None,
    colour: list[int] | None = None,
    ink: str = INK,
) -> None:
    left, right = WIDTH - PANEL + 26, WIDTH - 10
    if prob is not None:
        figure = f"{prob:.1%}"
        pen.rectangle((left, y, left + prob * (right - left), y + LINE - 2), BAR)
    if colour:
        pen.rectangle((left - 18, y + 2, left - 6, y + 14), tuple(colour))
    # Pillow's own font has no accents.
    plain = unicodedata.normalize("NFKD", " ".join(text.split())).encode("ascii", "ignore").decode()
    pen.text((left, y), plain[: 54 - len(figure)], ink)
    pen.text((right, y), figure, ink, anchor="ra")
