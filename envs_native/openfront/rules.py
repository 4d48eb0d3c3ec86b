"""One game of the land war: spawning, orders, and the ticks from one decision to the next."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from rtsjax.runtime.ops import barrier

from . import armies, formulas, land, structures, tribes
from .annexation import annex
from .armies import Armies
from .formulas import CITY, POST
from .land import Land
from .maps import Terrain
from .scene import BLOCK, BOT, CELL, HUMAN, ORDER, Orders
from .structures import Structures
from .tribes import Habits

PASS = 5  # Ticks for each pass over the grid. A front can cross two cells in one.
IMMUNITY = 50  # Ticks in which humans cannot attack each other.
WINNING_SHARE = 0.8
LONGEST = 170  # Minutes, in a game without a timer.


class Board(NamedTuple):
    tick: jax.Array
    spawning: jax.Array
    winner: jax.Array
    kind: jax.Array  # [N]
    land: Land
    armies: Armies
    borders: jax.Array  # [N, N]
    built: Structures
    bought: jax.Array  # int32 [N, 2]: levels of cities and of posts, ever
    fought: jax.Array  # bool [N]: it has attacked, so its gold can be won
    habits: Habits


def start(key: jax.Array, terrain: Terrain, humans: jax.Array, bots: int, capacity: int) -> Board:
    """The bots have spawned, and the seats that are `humans` [S] are about to."""
    count, keys = 1 + len(humans) + bots, jax.random.split(key)
    kind = jnp.concatenate([jnp.zeros(1), HUMAN * humans, jnp.full(bots, BOT)]).astype(jnp.int32)
    nobody = jnp.zeros(terrain.land.shape, jnp.int32)
    homes = tribes.spawns(keys[0], terrain, bots)
    empty = Land(nobody, nobody, nobody.astype(jnp.float32))
    held = _settle(empty, terrain, jnp.where(homes > 0, homes + len(humans), 0))
    troops = formulas.start_troops(kind == BOT) * (kind > 0)
    tiles = land.holdings(held, terrain, count)
    return Board(
        tick=jnp.int32(0),
        spawning=jnp.bool_(True),
        winner=jnp.int32(0),
        kind=kind,
        land=held,
        armies=armies.muster(tiles, troops),
        borders=jnp.zeros((count, count), jnp.float32),
        built=structures.none(capacity),
        bought=jnp.zeros((count, 2), jnp.int32),
        fought=jnp.zeros(count, bool),
        habits=tribes.habits(keys[1], count),
    )


def spawn_sites(board: Board, terrain: Terrain) -> jax.Array:
    """The blocks where most of a spawn disc is free land."""
    return 2 * land.by_block(terrain.disc * (board.land.owner == 0)) > tribes.DISC


def spawn(board: Board, terrain: Terrain, orders: Orders) -> Board:
    """End the spawn phase. Each seat in turn gets the free site nearest to the one it names."""
    count, sites = len(board.kind), spawn_sites(board, terrain)
    y, x = jnp.indices(sites.shape, jnp.int32)

    def place(homes: jax.Array, seat: tuple) -> tuple[jax.Array, None]:
        row, told = seat
        free = sites & (homes == 0) & (board.kind[row] == HUMAN)
        gap = jnp.where(free, (y - told.y // BLOCK) ** 2 + (x - told.x // BLOCK) ** 2, 2**30)
        return jnp.where(free & (y * x.shape[1] + x == gap.argmin()), row, homes), None

    rows = jnp.arange(1, 1 + len(orders.order), dtype=jnp.int32)
    held = _settle(board.land, terrain, lax.scan(place, 0 * y, (rows, orders))[0])
    return board._replace(
        spawning=jnp.bool_(False),
        land=held,
        armies=board.armies._replace(tiles=land.holdings(held, terrain, count)),
        borders=land.borders(held, terrain, count),
    )


def _settle(held: Land, terrain: Terrain, homes: jax.Array) -> Land:
    """Give each block's spawn disc, where it is free, to the row that `homes` names."""
    homes = homes.repeat(BLOCK // CELL, axis=0).repeat(BLOCK // CELL, axis=1)
    new = (homes > 0) & (held.owner == 0) & (held.rival == 0) & (terrain.disc > 0)
    rest = (terrain.land - terrain.disc).astype(jnp.float32)
    return Land(
        jnp.where(new, homes, held.owner),
        jnp.where(new & (rest == 0), homes, held.rival),
        jnp.where(new, rest, held.taken),
    )


def step(
    board: Board, terrain: Terrain, orders: Orders, key: jax.Array, ticks: int, limit: int
) -> Board:
    """Play `ticks` ticks of a game that ends at tick `limit`. Illegal orders are dropped."""
    board, sent = _obey(_build(board, terrain, orders), orders)
    board = board._replace(land=land.narrow(board.land, len(board.kind)))
    board = _reckon(_wage(board, terrain, barrier(sent), key, ticks), terrain)
    tiles = board.armies.tiles
    won = (tiles.max() > WINNING_SHARE * terrain.land.sum(dtype=jnp.int32)) | (board.tick >= limit)
    return board._replace(
        land=land.widen(board.land), winner=won * tiles.argmax().astype(jnp.int32)
    )


def _wage(board: Board, terrain: Terrain, sent: jax.Array, key: jax.Array, ticks: int) -> Board:
    """Growth, the bots' turns and all attacks. The seats' troops are `sent` in the first tick."""
    count, bot, near = len(board.kind), board.kind == BOT, board.borders > 0
    guards = structures.guards(board.built, board.land[:2], board.tick + ticks // 2)
    dice = jax.random.uniform(key, (count, count), jnp.float32)  # No bot has two turns in a step.
    levels = partial(structures.levels, board.built, count, CITY)
    cities = jax.vmap(levels)(board.tick + jnp.arange(ticks))

    def cap(force: Armies, tick: jax.Array) -> jax.Array:
        return formulas.cap(force.tiles, cities[tick - board.tick], bot)

    def one_pass(number: jax.Array, carry: tuple) -> tuple:
        (held, force, habits), tick = carry, board.tick + PASS * number
        room = barrier(cap(force, tick))
        force = barrier(armies.grow(force, room, bot, True))
        due = bot & force.alive & ((habits.phase - tick) % habits.period < PASS)
        known = force.troops, room, near & (force.conqueror == 0), force.attacks
        habits, theirs = tribes.decide(habits, due, bot, *known, dice)
        older = force.attacks > 0  # The others take their first tiles a tick later.
        force = barrier(armies.launch(force, barrier(theirs + (number == 0) * sent)))
        held, fronts = land.survey(held, terrain, barrier(armies.waits(force, bot)), guards)
        force = armies.recall(force, fronts.frontier, tick + 1)

        def one_tick(later: jax.Array, force: Armies) -> Armies:
            force = barrier(armies.grow(force, cap(force, tick + later), bot, later > 0))
            return armies.fight(force, fronts, bot, older | (later > 0))

        force = lax.fori_loop(jnp.int32(0), jnp.int32(PASS), one_tick, force)
        held, given = land.advance(held, terrain, fronts, jnp.maximum(force.owed, 0), tick)
        return held, force._replace(owed=force.owed - given), habits

    held = land.expose(board.land, terrain, board.armies.attacks + sent > 0)
    carry, passes = (held, board.armies, board.habits), jnp.int32(ticks // PASS)
    held, force, habits = lax.fori_loop(jnp.int32(0), passes, one_pass, carry)
    return board._replace(tick=board.tick + ticks, land=held, armies=force, habits=habits)


def _by_row(board: Board, values: jax.Array) -> jax.Array:
    """Values by seat [S, ...], as [N, ...]."""
    rest = len(board.kind) - 1 - len(values)
    return jnp.pad(values, [(1, rest)] + [(0, 0)] * (values.ndim - 1))


def may_attack(board: Board) -> jax.Array:
    """bool [N, N]"""
    human = board.kind == HUMAN
    return (board.borders > 0) & ~(human[:, None] & human & (board.tick < IMMUNITY))


def _obey(board: Board, orders: Orders) -> tuple[Board, jax.Array]:
    """Begin the seats' retreats, and return the troops that they send, [N, N]."""
    order, player, share = (_by_row(board, x) for x in (orders.order, orders.player, orders.share))
    force, expands = board.armies, order == ORDER["expand"]
    aimed = jnp.where(expands, 0, player)[:, None] == jnp.arange(len(order))
    attacks = (expands | (order == ORDER["attack"]))[:, None] & aimed & may_attack(board)
    retreats = (order == ORDER["retreat"])[:, None] & aimed & (force.attacks > 0)
    ends = board.tick + armies.RETREAT_TICKS
    force = force._replace(returns=jnp.where(retreats & (force.returns == 0), ends, force.returns))
    board = board._replace(armies=force, fought=board.fought | attacks.any(axis=1))
    return board, attacks * jnp.floor(share * force.troops)[:, None]


def own_units(board: Board, seats: int, units: int) -> jax.Array:
    """[S, units]: the places of the structures that each seat is shown, its own first."""
    own = board.built.owner == jnp.arange(1, 1 + seats)[:, None]
    rank = ((board.built.kind > 0) * (1 + own)).astype(jnp.float32)
    return lax.top_k(rank, units)[1]


def _build(board: Board, terrain: Terrain, orders: Orders) -> Board:
    built, rows = board.built, jnp.arange(1, 1 + len(orders.order), dtype=jnp.int32)
    upgrades = orders.order == ORDER["upgrade"]
    kind = jnp.where(upgrades, CITY, orders.build + 1)
    wanted = kind[:, None] == jnp.array([CITY, POST])
    price = (structures.prices(built, board.bought)[rows] * wanted).sum(axis=1, dtype=jnp.int32)
    affords = wanted.any(axis=1) & (board.armies.gold[rows] >= price)

    unit = own_units(board, len(rows), len(built.kind))[rows - 1, orders.unit]
    upgrades &= affords & (built.owner[unit] == rows) & (built.kind[unit] == CITY)
    upgrades &= built.ready[unit] <= board.tick
    built = built._replace(level=built.level.at[unit].add(upgrades.astype(jnp.int32)))

    site = jax.tree.map(lambda a: a[orders.y // CELL, orders.x // CELL], (board.land, terrain))
    builds = (orders.order == ORDER["build"]) & affords & (land.holder(*site) == rows)
    builds &= ~structures.crowded(built, orders.x, orders.y)
    ones = jnp.ones_like(rows)
    new = kind, rows, orders.x, orders.y, ones, board.tick * ones, structures.NEVER * ones
    built, builds = structures.found(built, Structures(*new), builds)
    pays = upgrades | builds
    return board._replace(
        built=built,
        bought=board.bought + _by_row(board, pays[:, None] & wanted),
        armies=board.armies._replace(gold=board.armies.gold - _by_row(board, pays * price)),
    )


def _reckon(board: Board, terrain: Terrain) -> Board:
    """Eliminations, annexations and captures, and a fresh count of tiles and borders."""
    force, count = board.armies, len(board.kind)
    rows = jnp.arange(count, dtype=jnp.int32)
    heir = jnp.where(force.conqueror > 0, force.conqueror, rows)
    for _ in range(count.bit_length()):  # A conqueror may have fallen too.
        heir = heir[heir]
    heirs = heir.astype(board.land.owner.dtype)
    held = land.hand_over(board.land, *(land.look_up(heirs, part) for part in board.land[:2]))
    held, annexer = annex(held, terrain, force.tiles, board.borders, force.attacks)
    tiles = land.holdings(held, terrain, count)

    gone = (tiles < 0.5) & (rows > 0)
    bot = board.kind == BOT
    spoils = gone * jnp.where(bot, force.gold, board.fought * force.gold // 2)
    gold = force.gold.at[jnp.where(heir != rows, heir, annexer)].add(spoils)
    owed = force.owed * (~gone[:, None] & ~gone & ((force.attacks > 0) | (force.owed > 0.5)))
    tiles = (tiles + owed.sum(axis=1) - owed.sum(axis=0)).clip(1) * ~gone * (rows > 0)
    force = force._replace(
        tiles=tiles,
        troops=force.troops * ~gone,
        gold=gold * ~gone,
        conqueror=0 * rows,
        attacks=force.attacks * ~gone[:, None],
        owed=owed,
    )
    return board._replace(
        land=held,
        armies=force,
        borders=land.borders(held, terrain, count),
        built=structures.capture(board.built, land.holder(held, terrain), bot, board.tick),
    )
