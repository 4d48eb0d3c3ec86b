"""A GameRecord played again as a few hundred frames: the map, the orders and a policy's opinion.

A frame is one of a policy's decisions. Players are named by their index, which is their row less
one, and places by a tile's x and y.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from envs_bridged.openfront.simulation import Json, Simulation
from envs_native.openfront.scene import ORDERS
from envs_native.openfront.terrain import coarsen
from envs_native.openfront.viewer.chronicle import Snapshot
from envs_native.openfront.viewer.inspector import PolicyInspector
from envs_native.openfront.viewer.opinions import opinions
from envs_native.openfront.viewer.territories import Territories
from envs_native.openfront.viewer.thinning import kept_decisions
from envs_native.openfront.viewer.words import ORDER_NAMES, UNIT_NAMES, order_words

from .intents import NAMING, kind_of
from .records import RecordPlayback

TICKS = 20  # Between decisions, unless a policy has its own pace.


def begin_inspecting(inspector: PolicyInspector, game: Simulation) -> None:
    minutes = game.info["config"].get("maxTimerValue")
    inspector.begin(coarsen(game.terrain()), minutes, game.tile_map)


def take_snapshots(
    replay: RecordPlayback, territories: Territories, inspector: PolicyInspector | None
) -> list[Snapshot]:
    """Play the record to its end."""
    snapshots = []
    ticks = inspector.env.ticks if inspector else TICKS
    for kept in _decisions(replay, ticks):
        if kept:
            owner = replay.game.tiles()[:: territories.step, :: territories.step]
            frame = territories.advance(owner) | replay.game.survey()
            frame["opinions"] = opinions(inspector, replay.game.scene()) if inspector else []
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
    spans = (replay.intents[turn : turn + ticks] for turn in turns)
    orders = [[kind for turn in span for i in turn if (kind := kind_of(i))] for span in spans]
    kept = set(kept_decisions(orders))
    for number, turn in enumerate(turns):
        replay.play_to(turn)
        yield number in kept
    replay.play_to(end)
    yield True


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
