"""One playback of a replay, with all that its page tells. See bridge/FrameRecorder.cs."""

import json
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from envs_bridged.openra import runtime
from envs_bridged.openra.layout import Verb
from envs_bridged.openra.orarep import TICKS_A_HASH, Recording

from . import playback, results

MIN_STRIDE = 24  # Ticks between two frames.
BOARD = ("width", "height", "terrains", "ground", "scenery", "kinds")

Place = tuple[float, float]  # In cells.


class Incident(NamedTuple):
    """What befell an actor, or a player. Players are seats, and None is neutral."""

    tick: int
    what: Literal["built", "first_hit", "killed", "captured", "sold", "defeated"]
    owner: int | None
    by: int | None = None
    kind: int = 0  # An index into the board's `kinds`.
    place: Place = (0, 0)


class Order(NamedTuple):
    tick: int  # At which the engine carried it out.
    seat: int
    verb: Verb
    kind: int | None = None  # Of its item or its target.
    place: Place | None = None
    units: tuple[int, ...] = ()  # The kinds of those that got it.
    origin: Place | None = None  # Their middle.


class Reel(NamedTuple):
    players: list[dict[str, str]]  # Each has a `name` and a `faction`.
    board: dict[str, Any]
    seconds: float  # In a tick.
    steps: list[int]  # The ticks at which an env would have observed the game.
    frames: list[dict[str, Any]]  # Of some of those steps, with the first and the last.
    incidents: list[Incident]
    orders: list[Order]
    ending: results.Ending


def record(recording: Recording, ticks: int, max_frames: int) -> Reel:
    """In the engine's process, in steps of so many `ticks`."""
    length = recording.ticks or TICKS_A_HASH * len(recording.hashes)
    stride = max(MIN_STRIDE, -(-length // (max_frames - 1)))
    with playback.playing(recording) as world:
        world.Advance(1)  # The starting units and the fog come with the first tick.
        recorder = runtime.bridge(recording.mod).FrameRecorder(world.Match)
        recorder.AddFrame()
        shown = world.Match.Tick
        steps = [shown]
        while not world.Over:
            world.Advance(ticks)
            steps.append(tick := world.Match.Tick)
            if tick - shown >= (1 if world.Over else stride):
                recorder.AddFrame()
                shown = tick
    data = json.loads(recorder.Describe())
    return Reel(
        players=data["players"],
        board={key: data[key] for key in BOARD},
        seconds=data["timestep"] / 1000,
        steps=steps,
        frames=data["frames"],
        incidents=[Incident(**each) for each in data["incidents"]],
        orders=join_orders(data["orders"]),
        ending=results.of_match(world.Match),
    )


def join_orders(parts: Iterable[dict[str, Any]]) -> list[Order]:
    """The engine splits an order to a group into one for each `unit`."""
    groups: dict[Order, list[dict[str, Any]]] = {}
    for part in parts:
        place = part["place"] and tuple(part["place"])
        order = Order(part["tick"], part["seat"], Verb(part["verb"]), part["kind"], place)
        members = groups.setdefault(order, [])
        if part["unit"] is not None:
            members.append(part)
    return [_given_to(members, order) for order, members in groups.items()]


def _given_to(members: list[dict[str, Any]], order: Order) -> Order:
    if not members:
        return order
    x, y = np.mean([each["origin"] for each in members], axis=0).round(1).tolist()
    return order._replace(units=tuple(each["unit"] for each in members), origin=(x, y))
