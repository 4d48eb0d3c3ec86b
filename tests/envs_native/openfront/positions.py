"""Positions that are written out by hand, on maps of 24 by 24 cells.

They all have the same shapes, so that the tests share one compiled step. The rows are nobody,
three seats, a nation and a bot. An AI plays only if it has land and is `awake`.
"""

from functools import cache, partial

import jax
import numpy as np

from envs_native.openfront import board as boards
from envs_native.openfront import land, rules, structures
from envs_native.openfront.formulas import KINDS
from envs_native.openfront.maps import LAND
from envs_native.openfront.scene import ORDER, SeatOrders
from envs_native.openfront.terrain import coarsen

SEATS, NATION_ROW, BOT_ROW, ROWS = 3, 4, 5, 6
LIMIT = 60_000
KEY = jax.random.key(0)
LOBBY = boards.Lobby(bots=1, nations=1, structures=8)
STEP = jax.jit(partial(rules.step, clock=rules.Clock(20, limit=LIMIT)))
SPAWN = jax.jit(boards.spawn)
BORDERS = jax.jit(partial(land.borders, count=ROWS))
WAIT = ("wait", {})


def parted(west, east, scale=1):
    """Plains with water from north to south, in the columns from `west` to before `east`."""
    tiles = np.full((96 * scale,) * 2, LAND, np.uint8)
    tiles[:, west * scale : east * scale] = 0
    return coarsen(tiles, cell=4 * scale)


PLAIN = parted(0, 0)
STRAIT = parted(16, 80)  # Each shore is four cells wide, and 64 tiles from the other.


def halves(west, east):
    return np.tile(np.repeat([west, east], 12), (24, 1))


def orders(*seats):
    fields = [{"order": ORDER[kind]} | details for kind, details in seats]
    fields += [{}] * (SEATS - len(fields))
    *whole, share = ([each.get(name, 0) for each in fields] for name in SeatOrders._fields)
    return SeatOrders(*np.int32(whole), np.float32(share))


def step(board, given, on):
    return jax.device_get(STEP(board, on, given, jax.random.fold_in(KEY, board.tick)))


def play(board, *seats, steps=1, on=PLAIN):
    """The seats give their orders in the first step, and then wait."""
    for given in (seats, *[()] * (steps - 1)):
        board = step(board, orders(*given), on)
    return board


@cache
def _started():
    start = jax.jit(partial(boards.start, lobby=LOBBY))
    return jax.device_get(start(KEY, PLAIN, np.ones(SEATS, bool)))


def position(owner, troops=(), gold=(), *, tick=100, on=PLAIN, awake=(), difficulty=0):
    """`owner` is by cell. `troops` and `gold` begin with the first seat's.

    The result is the caller's to change in place.
    """
    board = jax.tree.map(np.array, _started())
    owner = np.int32(owner * (on.land > 0))
    held = land.Land(owner, owner.copy(), np.zeros(owner.shape, np.float32))
    army, habits = board.armies, board.habits
    army.tiles[1:] = np.bincount(owner.ravel(), on.land.ravel(), ROWS)[1:]
    army.troops[1:] = np.pad(troops, (0, ROWS - 1 - len(troops)))
    army.gold[1 : 1 + len(gold)] = gold
    habits.trigger[:], habits.reserve[:], habits.expand[:] = 0.5, 0.3, 0.1
    habits.phase[:] = 10**6
    habits.period[:] = np.where(np.isin(range(ROWS), awake), 20, 10**7)
    return board._replace(
        tick=np.int32(tick),
        spawning=np.False_,
        difficulty=np.int32(difficulty),
        land=held,
        borders=np.asarray(BORDERS(held, on)),
    )


def unspawned(humans=SEATS):
    board = position(np.zeros((24, 24)), [25_000] * humans, tick=0)
    board.kind[1 + humans : 1 + SEATS] = 0
    return board._replace(spawning=np.True_)


def add_structure(board, kind, owner, x, y, *, level=1, harbour=0):
    """One that the owner has bought, and that has long been finished."""
    place = (board.built.kind == 0).argmax()
    values = kind, owner, x, y, level, -1000, structures.NEVER, harbour
    for column, value in zip(board.built, values, strict=True):
        column[place] = value
    board.bought[owner] += level * (np.arange(KINDS) == kind)


def add_alliance(board, one, other, ticks=3000):
    board.ties.ends[one, other] = board.tick + ticks
    if other != BOT_ROW:
        board.ties.ends[other, one] = board.tick + ticks


def allied(board, one, other):
    return bool(board.ties.ends[one, other] > board.tick)


def harbour_at(terrain, x, y):
    """That of the nearest berth."""
    sea = terrain.sea
    gap = np.where(sea.used, abs(sea.site[0] - x) + abs(sea.site[1] - y), np.inf)
    return gap.min(axis=0).argmin()


def grown(troops, tiles, ticks, cities=0):
    """A human's troops after so many ticks, by the engine's formula."""
    cap = 2 * (1000 * tiles**0.6 + 50_000) + 250_000 * cities
    for _ in range(ticks):
        troops += int(min((10 + troops**0.73 / 4) * (1 - troops / cap), cap - troops))
    return troops
