"""The scene of a board: what the real engine would show of the same position."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from rtsjax import tiles
from rtsjax.runtime.ops import barrier, take_flat

from . import boats, coasts, diplomacy, formulas, land, orders, structures
from .board import WarBoard, spawn_sites
from .boats import FLEET
from .charts import NO_ROUTE
from .formulas import CITY, KINDS, PORT, POST
from .scene import (
    ALLIED,
    BUILDS,
    CELL,
    CROP,
    FOREIGN,
    FREE,
    ORDER,
    OWN,
    SITES,
    TIES,
    UNITS,
    WATER,
    Scene,
)
from .terrain import Terrain

OFFERED = (CITY, POST, PORT)  # What a seat can build.


def to_scene(board: WarBoard, terrain: Terrain, seats: int, units: int, crop: bool) -> Scene:
    """A `crop` needs cells of CELL tiles. Without one, that field is None."""
    army, built = board.armies, board.built
    count = len(board.kind)
    own = slice(1, 1 + seats)
    rows = jnp.arange(1, 1 + seats, dtype=jnp.int32)
    holder = barrier(land.holder(board.land, terrain))
    levels = structures.totals(built, count, built.level * (built.ready <= board.tick))
    plays = army.alive[own] & ~board.spawning
    prices = structures.prices(built, board.bought)[own]
    affords = jnp.isin(jnp.arange(KINDS), jnp.array(OFFERED)) & (army.gold[own, None] >= prices)
    affords &= plays[:, None]
    hostile = barrier(orders.hostile(board)[own] & plays[:, None])
    centre = jax.vmap(_centre, (None, None, 0))(holder, terrain, rows)
    cargo = boats.cargo(board.boats)

    def by_build(by_kind: jax.Array) -> jax.Array:
        return jnp.pad(by_kind[:, 1:], ((0, 0), (0, len(BUILDS) + 1 - KINDS)))

    crops = jax.vmap(_crop, (None, None, 0, 0, 0))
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
        cap=formulas.cap(army.tiles, levels[:, CITY], board.traits) * (board.kind > 0),
        gold=army.gold.astype(jnp.float32),
        levels=levels.sum(axis=1, dtype=jnp.int32) - levels[:, POST],
        ports=levels[:, PORT],
        attacking=army.attacks.sum(axis=1) + board.boats.troops.sum(axis=1, dtype=jnp.float32),
        attacked=army.attacks.sum(axis=0) * (jnp.arange(count) > 0),
        traitor=board.traitor,
        home=board.home,
        centre=centre,
        crop=crops(holder, terrain, rows, board.allied[own], centre) if crop else None,
        border=jnp.ceil(board.borders[own]).astype(jnp.int32),
        sent=army.attacks[own],
        received=army.attacks.T[own],
        sailing=cargo[own],
        landing=cargo.T[own] * (rows[:, None] != jnp.arange(count)),
        expiry=jnp.maximum(board.ties.ends[own] - board.tick, 0),
        ties=_ties(board)[own],
        may=_may(board, plays, hostile),
        sites=_sites(board, terrain, holder, hostile),
        prices=by_build(prices).astype(jnp.float32),
        builds=by_build(affords & structures.has_room(built)),
        **_units(board, terrain, affords, units),
    )
    return barrier(scene)


def to_tile_map(board: WarBoard, terrain: Terrain) -> jax.Array:
    """Every tile as `rtsjax.tiles` has it, for cells of CELL tiles. Each has its cell's owner."""
    slots = (tiles.FREE + land.holder(board.land, terrain)) * (2 * terrain.land >= CELL**2)
    slots = slots.astype(jnp.uint16).repeat(CELL, axis=0).repeat(CELL, axis=1)
    built = board.built
    kinds = jnp.zeros_like(slots).at[built.y, built.x].max(built.kind.astype(jnp.uint16))
    return slots + tiles.SLOTS * kinds


def _bits(names: Any, **flags: jax.Array) -> jax.Array:
    places = {name: place for place, name in enumerate(names)}
    return sum(flag.astype(jnp.int32) << places[name] for name, flag in flags.items())  # type: ignore[return-value]


def _ties(board: WarBoard) -> jax.Array:
    ties = board.ties
    embargo = (ties.embargo > board.tick) & board.armies.alive
    return _bits(
        TIES,
        allied=ties.ends > board.tick,
        asks=diplomacy.theirs(ties.pending),
        asked=ties.pending,
        wants_extension=diplomacy.theirs(ties.extending),
        embargoed=embargo,
        embargoes=diplomacy.theirs(embargo) & board.armies.alive,
    )


def _may(board: WarBoard, plays: jax.Array, hostile: jax.Array) -> jax.Array:
    army, ties = board.armies, board.ties
    own = slice(1, 1 + len(plays))
    free = jnp.arange(len(board.kind)) == 0
    alone = free & plays[:, None]
    living = army.alive & plays[:, None]
    attacks = hostile & (board.borders[own] > 0)
    return _bits(
        ORDER,
        wait=free & ~board.spawning,
        spawn=free & board.spawning,
        expand=free & attacks,
        attack=~free & attacks,
        retreat=(army.attacks[own] > 0) & (army.returns[own] == 0),
        build=alone,
        upgrade=alone,
        build_port=alone,
        boat=alone & boats.spare(board.boats)[own, None],
        recall_boat=alone,
        ally=living & diplomacy.may_ask(ties, board.tick)[own],
        reject=living & diplomacy.theirs(ties.pending)[own],
        extend=living & diplomacy.may_extend(ties, board.tick)[own],
        betray=living & (ties.ends[own] > board.tick),
    )


def _sites(board: WarBoard, terrain: Terrain, holder: jax.Array, hostile: jax.Array) -> jax.Array:
    sea = terrain.sea
    shores = coasts.coasts(holder, terrain)
    roomy = ~barrier(structures.crowded_blocks(board.built, terrain))
    blocks = barrier(land.square_of(roomy, terrain.block, *sea.site))

    spawns = board.spawning & spawn_sites(board, terrain)

    def by_block(berths: jax.Array) -> jax.Array:
        return coasts.marks(jnp.where(berths, blocks, roomy.size), roomy.size).reshape(roomy.shape)

    def one_seat(row: jax.Array, foes: jax.Array) -> jax.Array:
        reached = coasts.voyages(shores, sea, row) < NO_ROUTE
        return _bits(
            SITES,
            spawn=spawns,
            ground=(land.by_middle(holder) == row) & roomy,
            coast=by_block(shores.holder == row) & roomy,
            landing=by_block(reached & take_flat(foes, jnp.maximum(shores.holder, 0))),
        )

    rows = jnp.arange(1, 1 + len(hostile), dtype=jnp.int32)
    return jax.vmap(one_seat)(rows, hostile).astype(jnp.uint8)


def _units(
    board: WarBoard, terrain: Terrain, affords: jax.Array, units: int
) -> dict[str, jax.Array]:
    """The `unit_` fields of a scene."""
    seats = len(affords)
    rows = jnp.arange(1, 1 + seats, dtype=jnp.int32)[:, None]
    shown = orders.shown_units(board, seats, units)
    built = jax.tree.map(lambda column: column[jnp.maximum(shown - FLEET, 0)], board.built)
    boat = jax.tree.map(lambda table: table[rows, jnp.minimum(shown, FLEET - 1)], board.boats)
    sails = (shown < FLEET) & (boat.troops > 0)
    stands = (shown >= FLEET) & (built.kind > 0)
    works = stands & (built.ready <= board.tick)
    upgrades = works & (built.owner == rows) & (built.kind != POST) & affords[rows - 1, built.kind]
    x, y = boats.places(boat, terrain.sea, board.tick)
    at_sea = jnp.stack([x, y, *coasts.site(terrain.sea, boat.berth)], axis=-1)
    ashore = jnp.stack([built.x, built.y] * 2, axis=-1)
    return {
        "unit_kind": sails * UNITS.index("Transport") + stands * built.kind,
        "unit_owner": sails * rows + stands * built.owner,
        "unit_place": sails[..., None] * at_sea + stands[..., None] * ashore,
        "unit_level": sails + works * built.level,
        "unit_troops": jnp.float32(sails * boat.troops),
        "unit_may": _bits(ORDER, upgrade=upgrades, recall_boat=sails & (boat.target != rows)),
    }


def _centre(holder: jax.Array, terrain: Terrain, row: jax.Array) -> jax.Array:
    own = holder == row
    own = jnp.where(own.any(), own, terrain.inside > 0).astype(jnp.float32)
    sums = [own.sum(axis=axis) for axis in (0, 1)]
    means = jnp.stack([line @ jnp.arange(len(line), dtype=jnp.float32) for line in sums])
    return (terrain.cell * (means / jnp.maximum(sums[0].sum(), 1) + 0.5)).astype(jnp.int32)


def _crop(
    holder: jax.Array, terrain: Terrain, row: jax.Array, allies: jax.Array, centre: jax.Array
) -> jax.Array:
    colours = jnp.where(allies, ALLIED, FOREIGN).at[0].set(FREE).at[row].set(OWN)
    cells = jnp.where(2 * terrain.land >= CELL**2, take_flat(colours, holder), WATER)
    (column, row), (x, y) = jnp.divmod(centre, CELL)
    span = CROP // CELL
    padded = jnp.pad(cells.astype(jnp.uint8), (span // 2, span // 2 + 1))
    near = lax.dynamic_slice(padded, (row, column), (span + 1,) * 2)
    return lax.dynamic_slice(near.repeat(CELL, axis=0).repeat(CELL, axis=1), (y, x), (CROP, CROP))
