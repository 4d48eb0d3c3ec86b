"""A GameRecord played again as a few hundred frames, which the page and the video both draw."""

import colorsys
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from envs_bridged.openfront.simulation import Json, ScenePlayer, SceneSizes
from envs_native.openfront import maps
from envs_native.openfront.scene import BLOCK, BOT, HUMAN, ORDERS, UNITS, Scene
from rtsjax.base.errors import UserError
from rtsjax.viewer import page

from .inspector import AT_PLAYER, AT_SITE, PolicyInspector
from .intents import NAMING
from .records import RecordPlayback

if TYPE_CHECKING:
    from rtsjax.policy import Policy

FRAMES = 300  # A longer game keeps every second step, or third, and so on.
SIDE = 512  # A larger map keeps every second tile, or third, and so on.
TICKS = 20  # Between frames, unless a policy has its own pace.
SEATS = 8  # The humans that a policy is asked about.
LEADERS = 10  # Players in a frame's table.
LINES = 8  # Of orders in a frame.
OPTIONS = 5  # Orders whose probabilities are shown.
HEAT = 15  # The level of the likeliest block.
GROUND = [(24, 44, 72), (176, 184, 150), (160, 156, 128), (140, 134, 124)]  # Water, then by height.
MARKS = dict(zip(UNITS[1:], "CDFMSPWAHVb", strict=True))
_UNSHOWN = ("mark_disconnected", "emoji", "quick_chat")


def view_replays(paths: Sequence[Path], policy: "Policy | None" = None) -> str:
    """The replay page, which viewer.js draws."""
    return page.fill("envs_bridged.openfront", reels(paths, policy))


def reels(paths: Sequence[Path], policy: "Policy | None") -> Iterator[Json]:
    """For each record, its map, its players and its frames."""
    inspector = None
    if policy:
        inspector = PolicyInspector(policy, policy.make_env(policy.variant_of("openfront_engine")))
    for path in tqdm(paths, unit="game", delay=2, leave=False, disable=None):
        sizes = SceneSizes(units=inspector.env.units if inspector else 1)
        with RecordPlayback(path).on_engine(SEATS if inspector else 0, sizes) as replay:
            yield _draw_game(replay, inspector)


def encode_runs(grid: np.ndarray) -> list[int]:
    """Row by row: a value, how often it repeats, the next value, and so on."""
    flat = grid.ravel()
    starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
    return np.c_[flat[starts], np.diff(starts, append=len(flat))].ravel().tolist()


def decode_runs(pairs: list[int], columns: int) -> np.ndarray:
    return np.repeat(pairs[::2], pairs[1::2]).reshape(-1, columns)


def describe(intent: Json, names: dict[str, str], width: int) -> str:
    """An intent in a few words. `names` are by player id."""
    words = [intent["type"].replace("_", " "), intent.get("action"), intent.get("unit")]
    words += [names.get(intent[key], "free land") for key in NAMING if key in intent]
    for key in intent.keys() & {"tile", "dst"}:
        words.append("at {1:.0f}, {0:.0f}".format(*divmod(intent[key], width)))
    words += [f"({intent[key]:,.0f} {key})" for key in ("troops", "gold") if intent.get(key)]
    return " ".join(filter(None, words))


def _draw_game(replay: RecordPlayback, inspector: PolicyInspector | None) -> Json:
    game, humans = replay.game, replay.game.info["players"]
    if inspector:
        if not humans:
            raise UserError(f"{replay.path} has no human seat for a policy. Leave out agent=.")
        inspector.begin(game)
    ticks = inspector.env.ticks if inspector else TICKS
    every = math.ceil((len(replay.intents) // ticks + 1) / (FRAMES - 2))
    step = math.ceil(max(game.shape) / SIDE)
    terrain = game.terrain()[::step, ::step]
    frames: list[Json] = []
    shown = np.zeros(terrain.shape, np.uint16)
    for number, scene in enumerate(_scenes(replay, ticks)):
        kept = number % every == 0 or replay.turn == len(replay.intents)
        outputs = _policy_outputs(inspector, scene, kept) if inspector else []
        if kept:
            owner = game.tiles()[::step, ::step]
            changes, shown = np.where(owner != shown, owner + 1, 0), owner
            frames.append(
                {"turn": replay.turn, "changes": encode_runs(changes), "units": game.units()}
                | {"leaders": _leaders(scene), "opinions": outputs}
            )
    players = game.players()
    names = {player.id: player.name for player in players}
    senders = {player["clientID"]: player["username"] for player in humans}
    for frame, end in zip(frames, [*(each["turn"] for each in frames[1:]), None], strict=True):
        given = [
            f"{senders[intent['clientID']]}: {describe(intent, names, game.shape[1])}"
            for turn in replay.intents[frame["turn"] : end]
            for intent in turn
            if intent["clientID"] in senders and intent["type"] not in _UNSHOWN
        ]
        more = [f"and {len(given) - LINES + 1} more"]
        frame["orders"] = given if len(given) <= LINES else given[: LINES - 1] + more
    winner = {player.row: player.name for player in players}.get(int(scene.winner))
    return {
        "file": replay.path.name,
        "map": game.info["config"]["gameMap"],
        "result": f"{winner} won" if winner else "nobody has won",
        "agent": str(inspector.policy) if inspector else None,
        "shape": terrain.shape,
        "step": step,  # Tiles along a pixel.
        "block": BLOCK,
        "terrain": encode_runs((terrain >= maps.LAND) * (1 + maps.heights(terrain))),
        "ground": GROUND,
        "marks": ["", *MARKS.values()],
        "legend": ", ".join(f"{mark} {name}" for name, mark in MARKS.items()),
        "players": {0: {"name": "free land"}} | {each.row: _player(each) for each in players},
        "frames": frames,
    }


def _scenes(replay: RecordPlayback, ticks: int) -> Iterator[Scene]:
    """The scenes that a policy would be shown: before a spawn, after the phase, and so on."""
    game, end = replay.game, len(replay.intents)
    spawns = (n for n, turn in enumerate(replay.intents) if any(i["type"] == "spawn" for i in turn))
    first = next(spawns, 3)
    while replay.turn < min(first, end) and game.scene().spawning:
        replay.play_to(min(first, replay.turn + ticks))
    yield (scene := game.scene())
    while replay.turn < end:
        replay.play_to(replay.turn + (1 if scene.spawning else ticks))
        if not (scene := game.scene()).spawning or replay.turn == end:
            yield scene


def _leaders(scene: Scene) -> list[list[float]]:
    """The place, row, percentage of the land, troops and gold of the largest, and of humans."""
    rows = [row for row in np.argsort(-scene.tiles, kind="stable").tolist() if row]
    humans = [row for row in rows if scene.kind[row] == HUMAN][:SEATS]
    others = [row for row in rows if row not in humans and scene.tiles[row]]
    listed = humans + others[: LEADERS - len(humans)]
    shares = (100 * scene.tiles / max(scene.land, 1)).round(1).tolist()
    return [
        [place, row, shares[row], int(scene.troops[row]), int(scene.gold[row])]
        for place, row in enumerate(rows, 1)
        if row in listed
    ]


def _policy_outputs(inspector: PolicyInspector, scene: Scene, kept: bool) -> list[Json | None]:
    """One for each seat that is in the game. A policy with a memory must see every step."""
    playing = scene.spawning | (scene.tiles[1 : 1 + len(scene.may)] > 0)
    if not (playing.any() and kept):
        if playing.any() and inspector.policy.network.recurrent:
            inspector.act(scene)
        return [None] * len(playing)
    aimed, placed = inspector.peek(scene, AT_PLAYER), inspector.peek(scene, AT_SITE)
    chosen = inspector.act(scene)
    kinds = list(ORDERS)

    def summary(seat: int) -> Json:
        shown: Json = {
            "value": round(float(chosen.value[seat]), 3),
            "win": round(float(chosen.win[seat]), 3),
            "orders": chosen.likeliest(seat, OPTIONS),
        }
        if aimed.order_probs[seat].any():
            probs = aimed.player_probs[seat].astype(float).round(3)
            rows = np.argsort(-probs, kind="stable")[:3].tolist()
            shown["aim"] = kinds[aimed.orders.order[seat]]
            shown["targets"] = [(row, probs[row]) for row in rows if probs[row]]
        if placed.order_probs[seat].any():
            blocks = placed.block_probs[seat]
            shown["site"], shown["columns"] = kinds[placed.orders.order[seat]], blocks.shape[1]
            shown["heat"] = encode_runs(np.round(HEAT * blocks / blocks.max()).astype(int))
        return shown

    return [summary(seat) if plays else None for seat, plays in enumerate(playing)]


def _player(player: ScenePlayer) -> Json:
    """Humans are vivid and bots are dull."""
    saturation, value = {HUMAN: (0.95, 1.0), BOT: (0.4, 0.72)}.get(player.kind, (0.7, 0.85))
    colour = colorsys.hsv_to_rgb((0.618 * player.row) % 1, saturation, value)
    return {"name": player.name, "colour": [round(255 * part) for part in colour]}
