"""A replay's states as the frames that viewer.js draws. They need no rules."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from envs_native.openfront.scene import BUILDS, ORDERS, UNITS, SeatOrders
from envs_native.openfront.viewer.chronicle import Json, Snapshot
from envs_native.openfront.viewer.territories import Territories
from envs_native.openfront.viewer.thinning import kept_decisions
from envs_native.openfront.viewer.words import ORDER_NAMES, UNIT_NAMES

from . import lookup
from .files import Replay


def kept_states(replay: Replay) -> list[int]:
    """The spawn, some or all of the later decisions, and the end."""
    names = list(ORDERS)
    given = [[names[order] for order in seats if order] for seats in replay.orders.order[1:]]
    return [0, *(1 + number for number in kept_decisions(given)), len(replay.orders.order)]


def take_snapshots(replay: Replay, kept: Sequence[int], territories: Territories) -> list[Snapshot]:
    """Their frames have no `opinions` yet."""
    moments, index = replay.moments, lookup.indices(replay)
    rows = np.array([1 + index.get(row, -1) for row in range(1 + len(replay.names))], np.uint16)
    y, x = np.indices(replay.ground.shape) * replay.pixel // replay.cell
    snapshots = []
    for state, end in zip(kept, [*kept[1:], kept[-1]], strict=True):
        owner = rows[moments.owner[state]][y, x]
        for row, square in _homesteads(replay, state):
            owner[square] = np.where(owner[square] > 0, owner[square], rows[row])
        frame = territories.advance(owner * (replay.ground > 0))
        frame["units"] = [*_units(moments.units[state], index)]
        frame["attacks"] = [*_attacks(replay, state, index)]
        frame["alliances"] = [
            [index[seat + 1], index[row]]
            for seat, row in np.argwhere(moments.expiry[state]).tolist()
            if seat + 1 in index and row in index
        ]
        frame["orders"] = [*_orders(replay, range(state, end), index)]
        frame["opinions"] = []
        share = moments.tiles[state] / max(moments.land[state], 1)
        figures = share.tolist(), moments.troops[state].tolist(), moments.gold[state].tolist()
        standings = {index[row]: [each[row] for each in figures] for row in index if share[row]}
        snapshots.append(Snapshot(int(moments.turn[state]), standings, frame))
    return snapshots


def _homesteads(replay: Replay, state: int) -> Iterator[tuple[int, tuple[slice, slice]]]:
    """Each row that is too small to hold a cell, with as many pixels around its spawn as it has."""
    moments = replay.moments
    tiles = moments.tiles[state]
    for row in np.setdiff1d(np.flatnonzero(tiles > 0), moments.owner[state]).tolist():
        side = math.ceil(math.sqrt(tiles[row]) / replay.pixel)
        left, top = np.maximum(moments.home[state, row] // replay.pixel - side // 2, 0).tolist()
        yield row, np.s_[top : top + side, left : left + side]


def _units(table: np.ndarray, index: dict[int, int]) -> Iterator[Json]:
    for kind, owner, x, y, *goal, level, troops in table.tolist():
        if kind and owner in index:
            unit = {"kind": kind, "owner": index[owner], "at": [x, y], "level": level}
            yield unit | ({"goal": goal, "troops": troops} if UNITS[kind] == "Transport" else {})


def _attacks(replay: Replay, state: int, index: dict[int, int]) -> Iterator[Json]:
    """Those by or on a seat."""
    troops: dict[tuple[int, int], int] = {}
    for seat in lookup.human_seats(replay):
        sent, received = replay.moments.sent[state, seat], replay.moments.received[state, seat]
        troops |= {(seat + 1, on): sent[on] for on in np.flatnonzero(sent).tolist()}
        troops |= {(by, seat + 1): received[by] for by in np.flatnonzero(received).tolist()}
    for (by, on), count in troops.items():
        if by in index:
            at = lookup.front(replay, state, by, on) if on else None
            yield {"by": index[by], "on": index.get(on), "troops": int(count), "at": at}


def _orders(replay: Replay, states: range, index: dict[int, int]) -> Iterator[Json]:
    """Those given in all but the first of the states are `later`."""
    for state in states:
        for seat in lookup.human_seats(replay):
            plays = state == 0 or replay.moments.tiles[state, seat + 1]
            if plays and replay.orders.order[state, seat]:
                later = {"later": int(replay.moments.turn[state])} if state > states[0] else {}
                yield _order(replay, state, seat, index) | {"by": index[seat + 1]} | later


def _order(replay: Replay, state: int, seat: int, index: dict[int, int]) -> Json:
    given = SeatOrders(*(column[state, seat].item() for column in replay.orders))
    name, kind = list(ORDERS.items())[given.order]
    order: Json = {"name": ORDER_NAMES[name]}
    if len(kind.builds) > 1:
        order["unit"] = UNIT_NAMES[BUILDS[given.build]]
    row = given.player * kind.player
    if name == "boat":
        row = lookup.owner_at(replay, state, given.x, given.y)
    if row in index:
        order["player"] = index[row]
    if kind.site:
        order["at"] = [given.x, given.y]
    if kind.share and name != "give_gold":
        order["amount"] = f"{lookup.troops_sent(replay, state, seat):,} troops"
    return order
