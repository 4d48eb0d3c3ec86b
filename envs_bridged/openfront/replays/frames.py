"""A GameRecord played again as a few hundred frames: the map, the orders and a policy's opinion.

A frame is one of a policy's decisions. Players are named by their index, which is their row less
one, and places by a tile's x and y.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from envs_bridged.openfront.simulation import Json, Turns
from envs_native.openfront.scene import BLOCK, ORDERS, Scene

from .inspector import Inspection, PolicyInspector
from .intents import NAMING, ORDER_NAMES, UNIT_NAMES, kind_of
from .records import RecordPlayback
from .territories import Territories, encode_runs

FRAMES = 300  # A longer game keeps one of every two decisions, or three, and so on.
TICKS = 20  # Between decisions, unless a policy has its own pace.
TARGETS = 3  # Players whose probabilities are shown.
LIKELY = 0.05  # An order with a smaller chance gets no targets and no heat.
HEAT = 15  # The level of the likeliest block.


class Snapshot(NamedTuple):
    turn: int
    standings: dict[int, list[float]]  # Each living player's share of the land, troops and gold.
    frame: Json


def take_snapshots(
    replay: RecordPlayback, territories: Territories, inspector: PolicyInspector | None
) -> list[Snapshot]:
    """Play the record to its end."""
    snapshots = []
    ticks = inspector.env.ticks if inspector else TICKS
    for kept in _decisions(replay, ticks):
        if kept:
            frame = territories.advance() | replay.game.survey()
            frame["opinions"] = _opinions(inspector, replay.game.scene()) if inspector else []
            standings = {player: figures for player, *figures in frame.pop("standings")}
            snapshots.append(Snapshot(replay.turn, standings, frame))
        elif inspector and inspector.policy.network.recurrent:  # Its memory needs every step.
            inspector.act(replay.game.scene())
    _add_orders(replay, snapshots, ticks)
    return snapshots


def read_order(intent: Json, players: Mapping[str, Any], width: int) -> Json:
    """Its `name`, and any of `unit`, `player`, `at` and `amount`. `players` are by their ids."""
    kind = kind_of(intent)
    assert kind
    order: Json = {"name": ORDER_NAMES[kind]}
    if "unit" in intent and len(ORDERS[kind].builds) != 1:
        order["unit"] = UNIT_NAMES.get(intent["unit"])
    for key in NAMING:
        if intent.get(key) in players:
            order["player"] = players[intent[key]]
    for key in ("tile", "dst"):
        if key in intent:
            y, x = divmod(int(intent[key]), width)
            order["at"] = [x, y]
    for key in ("troops", "gold"):
        if intent.get(key):
            order["amount"] = f"{intent[key]:,.0f} {key}"
    return order


def describe(intent: Json, names: Mapping[str, str], width: int) -> str:
    """An intent in a few words. `names` are by player id."""
    return order_words(read_order(intent, names, width))


def order_words(order: Json) -> str:
    """Of an order whose `player` is a name."""
    words = [order["name"], order.get("unit"), order.get("player")]
    if "at" in order:
        words.append("at {}, {}".format(*order["at"]))
    if "amount" in order:
        words.append(f"({order['amount']})")
    return " ".join(filter(None, words))


def _decisions(replay: RecordPlayback, ticks: int) -> Iterator[bool]:
    """Play to each turn at which a policy would decide, and to the end. Yields which are kept."""
    game, end = replay.game, len(replay.intents)
    spawns = (n for n, turn in enumerate(replay.intents) if any(i["type"] == "spawn" for i in turn))
    first = next(spawns, 3)
    while replay.turn < min(first, end) and game.scene().spawning:
        replay.play_to(min(first, replay.turn + ticks))
    if replay.turn < end and game.scene().spawning:
        yield True
        while replay.turn < end and game.scene().spawning:
            replay.play_to(replay.turn + 1)
    turns = range(replay.turn, end, ticks)
    every = max(1, math.ceil(len(turns) / (FRAMES - 2)))
    for start in range(0, len(turns), every):
        span = turns[start : start + every]
        kept = max(span, key=lambda turn: _interest(replay.intents[turn : turn + ticks]))
        for turn in span:
            replay.play_to(turn)
            yield turn == kept
    replay.play_to(end)
    yield True


def _interest(turns: Turns) -> tuple[int, int]:
    """Any other order says more than `expand`, which says more than waiting."""
    kinds = [kind for turn in turns for intent in turn if (kind := kind_of(intent))]
    return len(kinds) - kinds.count("expand"), len(kinds)


def _add_orders(replay: RecordPlayback, snapshots: Sequence[Snapshot], ticks: int) -> None:
    """Give each frame the orders up to the next. Those of a decision left out are `later`."""
    players = replay.game.players()
    by_id = {player.id: player.row - 1 for player in players}
    by_client = {player.client: player.row - 1 for player in players}
    ends = [snapshot.turn for snapshot in snapshots[1:]] + [len(replay.intents)]
    for (start, _, frame), end in zip(snapshots, ends, strict=True):
        frame["orders"] = []
        for turn in range(start, end):
            for intent in replay.intents[turn]:
                if intent["clientID"] not in by_client or not kind_of(intent):
                    continue
                order = read_order(intent, by_id, replay.game.shape[1])
                order["by"] = by_client[intent["clientID"]]
                if turn >= start + ticks and intent["type"] != "spawn":  # Its phase is one step.
                    order["later"] = turn
                frame["orders"].append(order)


def _opinions(inspector: PolicyInspector, scene: Scene) -> list[Json | None]:
    """One for each seat, which is None if it is out of the game."""
    playing = scene.spawning | (scene.tiles[1 : 1 + len(scene.may)] > 0)
    if not playing.any():
        return [None] * len(playing)
    aimed = inspector.peek(scene, inspector.at_player)
    placed = inspector.peek(scene, inspector.at_site)
    chosen = inspector.act(scene)

    def opinion(seat: int) -> Json:
        return {
            "value": round(float(chosen.value[seat]), 3),
            "win": round(float(chosen.win[seat]), 3),
            "orders": chosen.likeliest(seat, len(ORDERS)),
            "aim": _aim(chosen, aimed, seat),
            "site": _site(chosen, placed, seat),
        }

    return [opinion(seat) if plays else None for seat, plays in enumerate(playing)]


def _likely_order(chosen: Inspection, held: Inspection, seat: int) -> Json | None:
    """What the seat picks when it is `held` to some orders, if it is likely when it is not."""
    order = int(held.orders.order[seat])
    chance = float(chosen.order_probs[seat, order])
    if not held.order_probs[seat].any() or chance < LIKELY:
        return None
    return {"order": list(ORDER_NAMES.values())[order], "chance": round(chance, 3)}


def _aim(chosen: Inspection, aimed: Inspection, seat: int) -> Json | None:
    """The likeliest order that names a player, with its targets. None stands for free land."""
    if not (order := _likely_order(chosen, aimed, seat)):
        return None
    probs = aimed.player_probs[seat].astype(float).round(3)
    rows = np.argsort(-probs, kind="stable")[:TARGETS].tolist()
    targets = [(row - 1 if row else None, float(probs[row])) for row in rows if probs[row]]
    return order | {"targets": targets}


def _site(chosen: Inspection, placed: Inspection, seat: int) -> Json | None:
    """The likeliest order that names a place, with the heat of its blocks."""
    if not (order := _likely_order(chosen, placed, seat)):
        return None
    blocks = placed.block_probs[seat]
    row, column = divmod(int(blocks.argmax()), blocks.shape[1])
    return order | {
        "heat": encode_runs(np.round(HEAT * blocks / blocks.max()).astype(int)),
        "best": [BLOCK * column + BLOCK // 2, BLOCK * row + BLOCK // 2],
        "peak": round(float(blocks.max()), 5),  # The chance of that block.
    }
