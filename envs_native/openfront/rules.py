"""One game of the land war: spawning, orders, and the ticks of one step."""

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
from .scene import BLOCK, BOT, CELL, HUMAN, ORDER, TICKS_A_MINUTE, SeatOrders
from .structures import Structures
from .tribes import BotParams

PASS = 5  # Ticks for each pass over the grid. A front can cross two cells in one.
IMMUNITY = 50  # Ticks in which humans cannot attack each other.
WINNING_SHARE = 0.8
LONGEST = 170 * TICKS_A_MINUTE  # Ticks of a game without a timer.


class WarBoard(NamedTuple):
    """The state of one game. See `scene` for the axes."""

    tick: jax.Array
    spawning: jax.Array
    winner: jax.Array  # A row, or 0
    kind: jax.Array  # [N]: NOBODY, HUMAN or BOT
    land: Land
    armies: Armies
    borders: jax.Array  # [N, N]: tile edges between two rows
    built: Structures
    bought: jax.Array  # int32 [N, 2]: levels of cities and of posts, ever
    fought: jax.Array  # bool [N]: it has attacked, so its gold can be won
    habits: BotParams  # The bots' parameters


def start(
    key: jax.Array, terrain: Terrain, humans: jax.Array, bots: int, capacity: int
) -> WarBoard:
    """The bots have spawned, and the seats that are `humans` [S] are about to."""
    count = 1 + len(humans) + bots
    keys = jax.random.split(key)
    kind = jnp.concatenate([jnp.zeros(1), HUMAN * humans, jnp.full(bots, BOT)]).astype(jnp.int32)
    nobody = jnp.zeros(terrain.land.shape, jnp.int32)
    homes = tribes.spawns(keys[0], terrain, bots)
    empty = Land(nobody, nobody, nobody.astype(jnp.float32))
    held = _claim_discs(empty, terrain, jnp.where(homes > 0, homes + len(humans), 0))
    troops = formulas.start_troops(kind == BOT) * (kind > 0)
    tiles = land.holdings(held, terrain, count)
    return WarBoard(
        tick=jnp.int32(0),
        spawning=jnp.bool_(True),
        winner=jnp.int32(0),
        kind=kind,
        land=held,
        armies=armies.init_armies(tiles, troops),
        borders=jnp.zeros((count, count), jnp.float32),
        built=Structures(*jnp.zeros((len(Structures._fields), capacity), jnp.int32)),
        bought=jnp.zeros((count, 2), jnp.int32),
        fought=jnp.zeros(count, bool),
        habits=tribes.draw_params(keys[1], count),
    )


def spawn_sites(board: WarBoard, terrain: Terrain) -> jax.Array:
    """The blocks where most of a spawn disc is free land."""
    return 2 * land.by_block(terrain.disc * (board.land.owner == 0)) > tribes.DISC


def spawn(board: WarBoard, terrain: Terrain, orders: SeatOrders) -> WarBoard:
    """End the spawn phase. Each seat in turn gets the free site nearest to the one it names."""
    count = len(board.kind)
    sites = spawn_sites(board, terrain)
    y, x = jnp.indices(sites.shape, jnp.int32)

    def place(homes: jax.Array, seat: tuple) -> tuple[jax.Array, None]:
        row, order = seat
        free = sites & (homes == 0) & (board.kind[row] == HUMAN)
        gap = jnp.where(free, (y - order.y // BLOCK) ** 2 + (x - order.x // BLOCK) ** 2, 2**30)
        return jnp.where(free & (y * x.shape[1] + x == gap.argmin()), row, homes), None

    rows = jnp.arange(1, 1 + len(orders.order), dtype=jnp.int32)
    held = _claim_discs(board.land, terrain, lax.scan(place, 0 * y, (rows, orders))[0])
    return board._replace(
        spawning=jnp.bool_(False),
        land=held,
        armies=board.armies._replace(tiles=land.holdings(held, terrain, count)),
        borders=land.borders(held, terrain, count),
    )


def _claim_discs(held: Land, terrain: Terrain, homes: jax.Array) -> Land:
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
    board: WarBoard,
    terrain: Terrain,
    orders: SeatOrders,
    key: jax.Array,
    ticks: int,
    limit: int = LONGEST,
) -> WarBoard:
    """Play `ticks` ticks of a game that ends at tick `limit`. Illegal orders are dropped."""
    board, sent = _apply_orders(_apply_builds(board, terrain, orders), orders)
    board = board._replace(land=land.narrow(board.land, len(board.kind)))
    board = _simulate_ticks(board, terrain, sent=barrier(sent), key=key, ticks=ticks)
    board = _resolve_eliminations(board, terrain)
    tiles = board.armies.tiles
    won = (tiles.max() > WINNING_SHARE * terrain.land.sum(dtype=jnp.int32)) | (board.tick >= limit)
    widened = land.widen(board.land)
    return board._replace(land=widened, winner=won * tiles.argmax().astype(jnp.int32))


def _simulate_ticks(
    board: WarBoard, terrain: Terrain, sent: jax.Array, key: jax.Array, ticks: int
) -> WarBoard:
    """Growth, the bots' turns and all attacks. The seats' troops are `sent` in the first tick."""
    count = len(board.kind)
    bot = board.kind == BOT
    near = board.borders > 0
    guards = structures.guards(board.built, board.land[:2], board.tick + ticks // 2)
    noise = jax.random.uniform(key, (count, count), jnp.float32)  # No bot has two turns in a step.
    levels = partial(structures.levels, board.built, count, CITY)
    cities = jax.vmap(levels)(board.tick + jnp.arange(ticks))

    def cap(army: Armies, tick: jax.Array) -> jax.Array:
        return formulas.cap(army.tiles, cities[tick - board.tick], bot)

    def one_pass(number: jax.Array, carry: tuple) -> tuple:
        held, army, params = carry
        tick = board.tick + PASS * number
        room = barrier(cap(army, tick))
        army = barrier(armies.grow(army, room, bot, when=True))
        due = bot & army.alive & ((params.phase - tick) % params.period < PASS)
        params, theirs = tribes.decide(
            params, army, due=due, bot=bot, cap=room, near=near, noise=noise
        )
        older = army.attacks > 0  # The others take their first tiles a tick later.
        army = barrier(armies.launch(army, barrier(theirs + (number == 0) * sent)))
        held, fronts = land.find_fronts(held, terrain, barrier(armies.waits(army, bot)), guards)
        army = armies.end_attacks(army, fronts.frontier, tick + 1)

        def one_tick(later: jax.Array, army: Armies) -> Armies:
            army = barrier(armies.grow(army, cap(army, tick + later), bot, when=later > 0))
            return armies.fight(army, fronts, bot, moving=older | (later > 0))

        army = lax.fori_loop(jnp.int32(0), jnp.int32(PASS), one_tick, army)
        held, given = land.advance(held, terrain, fronts, jnp.maximum(army.owed, 0), salt=tick)
        return held, army._replace(owed=army.owed - given), params

    held = land.expose(board.land, terrain, board.armies.attacks + sent > 0)
    carry = held, board.armies, board.habits
    held, army, params = lax.fori_loop(jnp.int32(0), jnp.int32(ticks // PASS), one_pass, carry)
    return board._replace(tick=board.tick + ticks, land=held, armies=army, habits=params)


def _by_row(board: WarBoard, values: jax.Array) -> jax.Array:
    """Values by seat [S, ...], as [N, ...]."""
    rest = len(board.kind) - 1 - len(values)
    return jnp.pad(values, [(1, rest)] + [(0, 0)] * (values.ndim - 1))


def may_attack(board: WarBoard) -> jax.Array:
    """bool [N, N]"""
    human = board.kind == HUMAN
    return (board.borders > 0) & ~(human[:, None] & human & (board.tick < IMMUNITY))


def _apply_orders(board: WarBoard, orders: SeatOrders) -> tuple[WarBoard, jax.Array]:
    """Begin the seats' retreats, and return the troops that they send, [N, N]."""
    order, player, share = (_by_row(board, x) for x in (orders.order, orders.player, orders.share))
    army = board.armies
    expands = order == ORDER["expand"]
    aimed = jnp.where(expands, 0, player)[:, None] == jnp.arange(len(order))
    attacks = (expands | (order == ORDER["attack"]))[:, None] & aimed & may_attack(board)
    retreats = (order == ORDER["retreat"])[:, None] & aimed & (army.attacks > 0)
    ends = board.tick + armies.RETREAT_TICKS
    army = army._replace(returns=jnp.where(retreats & (army.returns == 0), ends, army.returns))
    board = board._replace(armies=army, fought=board.fought | attacks.any(axis=1))
    return board, attacks * jnp.floor(share * army.troops)[:, None]


def shown_units(board: WarBoard, seats: int, units: int) -> jax.Array:
    """[S, units]: the places of the structures that each seat is shown, its own first."""
    own = board.built.owner == jnp.arange(1, 1 + seats)[:, None]
    rank = ((board.built.kind > 0) * (1 + own)).astype(jnp.float32)
    return lax.top_k(rank, units)[1]


def _apply_builds(board: WarBoard, terrain: Terrain, orders: SeatOrders) -> WarBoard:
    built = board.built
    rows = jnp.arange(1, 1 + len(orders.order), dtype=jnp.int32)
    upgrades = orders.order == ORDER["upgrade"]
    kind = jnp.where(upgrades, CITY, orders.build + 1)
    wanted = kind[:, None] == jnp.array([CITY, POST])
    price = (structures.prices(built, board.bought)[rows] * wanted).sum(axis=1, dtype=jnp.int32)
    affords = wanted.any(axis=1) & (board.armies.gold[rows] >= price)

    unit = shown_units(board, len(rows), len(built.kind))[rows - 1, orders.unit]
    upgrades &= affords & (built.owner[unit] == rows) & (built.kind[unit] == CITY)
    upgrades &= built.ready[unit] <= board.tick
    built = built._replace(level=built.level.at[unit].add(upgrades.astype(jnp.int32)))

    site = jax.tree.map(lambda a: a[orders.y // CELL, orders.x // CELL], (board.land, terrain))
    builds = (orders.order == ORDER["build"]) & affords & (land.holder(*site) == rows)
    builds &= ~structures.crowded(built, orders.x, orders.y)
    ones = jnp.ones_like(rows)
    ready, gone = board.tick * ones, structures.NEVER * ones
    new = Structures(kind, owner=rows, x=orders.x, y=orders.y, level=ones, ready=ready, gone=gone)
    built, builds = structures.add(built, new, builds)
    pays = upgrades | builds
    return board._replace(
        built=built,
        bought=board.bought + _by_row(board, pays[:, None] & wanted),
        armies=board.armies._replace(gold=board.armies.gold - _by_row(board, pays * price)),
    )


def _resolve_eliminations(board: WarBoard, terrain: Terrain) -> WarBoard:
    """Eliminations, annexations and captures, and a fresh count of tiles and borders."""
    army = board.armies
    count = len(board.kind)
    rows = jnp.arange(count, dtype=jnp.int32)
    heir = jnp.where(army.conqueror > 0, army.conqueror, rows)
    for _ in range(count.bit_length()):  # A conqueror may have fallen too.
        heir = heir[heir]
    heirs = heir.astype(board.land.owner.dtype)
    held = land.hand_over(board.land, *(land.look_up(heirs, part) for part in board.land[:2]))
    held, annexer = annex(held, terrain, army.tiles, board.borders, army.attacks)
    tiles = land.holdings(held, terrain, count)

    gone = (tiles < 0.5) & (rows > 0)
    bot = board.kind == BOT
    spoils = gone * jnp.where(bot, army.gold, board.fought * army.gold // 2)
    gold = army.gold.at[jnp.where(heir != rows, heir, annexer)].add(spoils)
    owed = army.owed * (~gone[:, None] & ~gone & ((army.attacks > 0) | (army.owed > 0.5)))
    tiles = (tiles + owed.sum(axis=1) - owed.sum(axis=0)).clip(1) * ~gone * (rows > 0)
    army = army._replace(
        tiles=tiles,
        troops=army.troops * ~gone,
        gold=gold * ~gone,
        conqueror=0 * rows,
        attacks=army.attacks * ~gone[:, None],
        owed=owed,
    )
    return board._replace(
        land=held,
        armies=army,
        borders=land.borders(held, terrain, count),
        built=structures.capture(board.built, land.holder(held, terrain), bot, board.tick),
    )
