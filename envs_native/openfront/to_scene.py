"""The scene of a board: what the real engine would show of the same position."""

import jax
import jax.numpy as jnp
from jax import lax

from rtsjax import tiles
from rtsjax.runtime.ops import barrier

from . import formulas, land, rules, structures
from .formulas import CITY
from .maps import Terrain
from .rules import WarBoard
from .scene import BLOCK, BOT, BUILDS, CELL, CROP, FOREIGN, FREE, ORDER, OWN, SITES, WATER, Scene


def to_scene(board: WarBoard, terrain: Terrain, seats: int, units: int) -> Scene:
    army, built = board.armies, board.built
    count = len(board.kind)
    own = slice(1, 1 + seats)
    rows = jnp.arange(1, 1 + seats, dtype=jnp.int32)
    holder = barrier(land.holder(board.land, terrain))
    cities = structures.levels(built, count, CITY, tick=board.tick)
    plays = army.alive[own] & ~board.spawning
    prices = jnp.pad(structures.prices(built, board.bought)[own], ((0, 0), (0, len(BUILDS) - 2)))
    affords = (prices > 0) & (army.gold[own, None] >= prices)
    centre = jax.vmap(_centre, (None, None, 0))(holder, terrain, rows)
    shown = jax.tree.map(lambda column: column[rules.shown_units(board, seats, units)], built)
    ready = shown.ready <= board.tick
    upgrades = (shown.kind == CITY) & (shown.owner == rows[:, None]) & ready & affords[:, :1]

    free = jnp.arange(count) == 0
    hostile = rules.may_attack(board)[own] & plays[:, None]
    may = _bits(
        ORDER,
        wait=free & ~board.spawning,
        spawn=free & board.spawning,
        expand=free & hostile,
        attack=~free & hostile,
        retreat=(army.attacks[own] > 0) & (army.returns[own] == 0),
        build=free & plays[:, None] & (built.kind == 0).any(),
        upgrade=free & plays[:, None],
    )
    side = BLOCK // CELL
    y, x = BLOCK * jnp.indices(holder[::side, ::side].shape, jnp.int32) + BLOCK // 2
    middle = barrier(holder[side // 2 :: side, side // 2 :: side])
    sites = _bits(
        {name: bit for bit, name in enumerate(SITES)},
        spawn=board.spawning & rules.spawn_sites(board, terrain),
        ground=(middle == rows[:, None, None]) & ~barrier(structures.crowded(built, x, y)),
    )
    scene = Scene(
        tick=board.tick,
        spawning=board.spawning,
        winner=board.winner,
        land=terrain.land.sum(dtype=jnp.int32),
        owner=holder.astype(jnp.uint16),
        fallout=jnp.zeros(holder.shape, bool),
        kind=board.kind,
        tiles=army.tiles.round().astype(jnp.int32),
        troops=army.troops.astype(jnp.float32),
        cap=formulas.cap(army.tiles, cities, board.kind == BOT) * (board.kind > 0),
        gold=army.gold.astype(jnp.float32),
        levels=cities,
        attacking=army.attacks.sum(axis=1),
        attacked=army.attacks.sum(axis=0) * ~free,
        traitor=jnp.zeros(count, bool),
        centre=centre,
        crop=jax.vmap(_crop, (None, None, 0, 0))(holder, terrain, rows, centre),
        border=jnp.ceil(board.borders[own]).astype(jnp.int32),
        sent=army.attacks[own],
        received=army.attacks.T[own],
        ties=jnp.zeros((seats, count), jnp.int32),
        may=may,
        sites=sites.astype(jnp.uint8),
        prices=prices.astype(jnp.float32),
        builds=affords & plays[:, None],
        unit_kind=shown.kind,
        unit_owner=shown.owner * (shown.kind > 0),
        unit_place=jnp.stack([shown.x, shown.y] * 2, axis=-1),
        unit_level=shown.level * ready * (shown.kind > 0),
        unit_troops=jnp.zeros((seats, units), jnp.float32),
        unit_may=_bits(ORDER, upgrade=upgrades),
    )
    return barrier(scene)


def to_tile_map(board: WarBoard, terrain: Terrain) -> jax.Array:
    """Every tile as `rtsjax.tiles` has it. All the tiles of a cell have its owner."""
    slots = (tiles.FREE + land.holder(board.land, terrain)) * (2 * terrain.land >= CELL**2)
    slots = slots.astype(jnp.uint16).repeat(CELL, axis=0).repeat(CELL, axis=1)
    built = board.built
    return slots.at[built.y, built.x].add((tiles.SLOTS * built.kind).astype(jnp.uint16))


def _bits(places: dict[str, int], **flags: jax.Array) -> jax.Array:
    return sum(flag.astype(jnp.int32) << places[name] for name, flag in flags.items())  # type: ignore[return-value]


def _centre(holder: jax.Array, terrain: Terrain, row: jax.Array) -> jax.Array:
    own = holder == row
    own = jnp.where(own.any(), own, terrain.inside > 0).astype(jnp.float32)
    sums = [own.sum(axis=axis) for axis in (0, 1)]
    means = jnp.stack([line @ jnp.arange(len(line), dtype=jnp.float32) for line in sums])
    return (CELL * (means / jnp.maximum(sums[0].sum(), 1) + 0.5)).astype(jnp.int32)


def _crop(holder: jax.Array, terrain: Terrain, row: jax.Array, centre: jax.Array) -> jax.Array:
    cells = jnp.where(holder == row, OWN, jnp.where(holder > 0, FOREIGN, FREE))
    cells = jnp.where(2 * terrain.land >= CELL**2, cells, WATER).astype(jnp.uint8)
    (column, row), (x, y) = jnp.divmod(centre, CELL)
    span = CROP // CELL
    padded = jnp.pad(cells, (span // 2, span // 2 + 1))
    near = lax.dynamic_slice(padded, (row, column), (span + 1,) * 2)
    return lax.dynamic_slice(near.repeat(CELL, axis=0).repeat(CELL, axis=1), (y, x), (CROP, CROP))
