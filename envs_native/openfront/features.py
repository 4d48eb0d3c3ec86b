"""What a policy sees of a scene, whichever of the two games it comes from."""

from typing import Any

import jax
import jax.numpy as jnp

from rtsjax import tiles as slots
from rtsjax.env import Observation
from rtsjax.runtime.ops import barrier, take_flat

from . import actions
from .land import by_block
from .maps import Terrain
from .scene import ALLIED, BLOCK, BOT, CELL, FOREIGN, FREE, OWN, TIES, UNITS, Scene

Named = dict[str, Any]


def observe(scene: Scene, terrain: Terrain, seat: jax.Array, rivals: int, limit: int) -> tuple:
    """One seat's view of a game that ends at tick `limit`, and the names of its features."""
    rows = actions.rivals(scene, seat, rivals)
    everyone = jnp.append(seat + 1, rows)
    players, units = _players(scene, seat, everyone), _units(scene, seat)
    # Players come first among the entities, and each kind has zeros for the other's features.
    count, capacity = len(everyone), scene.unit_kind.shape[1]
    groups = (players, count, (0, capacity)), (units, capacity, (count, 0))
    entities = {
        name: jnp.pad(jnp.broadcast_to(value, size).astype(jnp.float32), padding)
        for group, size, padding in groups
        for name, value in group.items()
    }
    named = {
        "entity_features": entities,
        "seat_features": _seat(scene, seat, limit),
        "pair_features": {name: entities[name] for name in ("troop_ratio", "touches")},
        "grid_features": _grid(scene, terrain, seat),
        "crop_features": _crop(scene.crop[seat]),
    }
    *vectors, grid, crop = ([*each.values()] for each in named.values())
    entity, own, pair = (jnp.stack(columns, -1) for columns in vectors)
    present = jnp.concatenate([everyone > 0, scene.unit_kind[seat] > 0])
    playing = (scene.spawning | (scene.tiles[seat + 1] > 0))[None]
    view = Observation(
        first=scene.spawning,
        entities=entity * present[:, None],
        present=present,
        owner=jnp.zeros(len(present), jnp.int32),  # All of them are pooled into the seat.
        seats=own[None].astype(jnp.float32),
        seated=playing,
        acts=playing,
        candidates=jnp.arange(len(present), dtype=jnp.int32)[:, None],
        pairs=(pair * present[:, None])[:, None],
        masks=actions.masks(scene, seat, rows),
        # Without the barrier, XLA merges the factors, and some halves round the other way.
        grid=_image([(255 * share.astype(jnp.float32)).round() for share in barrier(grid)]),
        crop=_image([255 * mask.astype(jnp.uint8) for mask in crop]),
    )
    return view, {key: tuple(each) for key, each in named.items()}


def tiles(tile_map: jax.Array, seat: jax.Array) -> jax.Array:
    """A game's tiles, with the seat's own in the slot that is kept for them."""
    slot = (slots.FREE + seat + 1).astype(jnp.uint16)
    return jnp.where(tile_map % slots.SLOTS == slot, tile_map - slot + slots.OWN, tile_map)


def _image(planes: list[jax.Array]) -> jax.Array:
    """uint8 [rows, columns, channels]"""
    stacked = barrier(jnp.stack(barrier([plane.astype(jnp.uint8) for plane in planes])))
    return barrier(jnp.moveaxis(stacked, 0, -1))


def _ratio(one: Any, other: Any, floor: float) -> jax.Array:
    """A log ratio, within about 2 either way."""
    return jnp.clip(jnp.log((one + floor) / (other + floor)), -3, 3) / 1.5


def _log_size(amount: Any, unit: Any) -> jax.Array:
    return jnp.log1p(amount / unit) / 2


def _players(scene: Scene, seat: jax.Array, rows: jax.Array) -> Named:
    me = seat + 1
    troops, tiles = scene.troops[rows], scene.tiles[rows]
    border = scene.border[seat]
    ties = actions.unpack_bits(scene.ties[seat, rows], range(len(TIES)))
    return {
        "self": rows == me,
        "bot": scene.kind[rows] == BOT,
        # Nations count as humans, which they resemble, so that what is learned of one carries over.
        "rival": (scene.kind[rows] != BOT) & (rows != me),
        "land": 2 * jnp.sqrt(tiles / jnp.maximum(scene.land, 1)),
        "tile_ratio": _ratio(tiles, scene.tiles[me], 50),
        "troop_ratio": _ratio(troops, scene.troops[me], 1000),
        "fill": troops / jnp.maximum(scene.cap[rows], troops + 1),
        "density": _log_size(troops / jnp.maximum(tiles, 1), 10),
        "touches": border[rows] > 0,
        "border": jnp.sqrt(border[rows] / jnp.maximum(border.sum(), 1)),
        "sent": _log_size(scene.sent[seat, rows], 0.2 * troops + 200),
        "received": _log_size(scene.received[seat, rows], 0.2 * scene.troops[me] + 200),
        "attacking": _log_size(scene.attacking[rows], 0.2 * troops + 200),
        "attacked": _log_size(scene.attacked[rows], 0.2 * troops + 200),
        "gold": _log_size(scene.gold[rows], 100_000),
        "levels": _log_size(scene.levels[rows], 1),
        "traitor": scene.traitor[rows],
        **dict(zip(TIES, ties, strict=True)),
    }


def _units(scene: Scene, seat: jax.Array) -> Named:
    kind, place = scene.unit_kind[seat], scene.unit_place[seat]
    offsets = jnp.tanh((place - jnp.tile(scene.centre[seat], 2)) / 128).T
    return {
        **{name.lower().replace(" ", "_"): kind == k for k, name in enumerate(UNITS) if name},
        "own_unit": scene.unit_owner[seat] == seat + 1,
        **dict(zip(("x", "y", "goal_x", "goal_y"), offsets, strict=True)),
        "level": _log_size(scene.unit_level[seat], 1),
        "cargo": _log_size(scene.unit_troops[seat], 0.2 * scene.troops[seat + 1] + 200),
    }


def _seat(scene: Scene, seat: jax.Array, limit: int) -> Named:
    me = seat + 1
    rows = jnp.arange(len(scene.tiles))
    land = jnp.maximum(scene.land, 1)
    others = (scene.tiles > 0) & (rows > 0) & (rows != me)
    near = others & (scene.border[seat] > 0)
    troops, cap = scene.troops[me], jnp.maximum(scene.cap[me], 1)
    weakest = jnp.where(near, scene.troops, scene.troops.max()).min()
    return {
        "spawning": scene.spawning,
        "time": jnp.minimum(scene.tick / limit, 1),
        "age": _log_size(scene.tick, 200),
        "land": 2 * jnp.sqrt(scene.tiles[me] / land),
        "tiles": _log_size(scene.tiles[me], 500),
        "troops": _log_size(troops, 10_000),
        "fill": 4 * jnp.minimum(troops / cap, 1) - 2,
        "lead": _ratio(scene.tiles[me], (scene.tiles * others).max(), 50),
        "others": _log_size(others.sum(), 2),
        "free_land": 1 - scene.tiles[1:].sum() / land,
        "touches_free": scene.border[seat, 0] > 0,
        "free_border": _log_size(scene.border[seat, 0], 20),
        "expanding": _log_size(scene.sent[seat, 0], 2000),
        "attacking": _log_size(scene.attacking[me] - scene.sent[seat, 0], 0.1 * cap),
        "attacked": _log_size(scene.attacked[me], 0.2 * troops + 200),
        "neighbours": _log_size(near.sum(), 1),
        "strongest": near.any() * _ratio((scene.troops * near).max(), troops, 1000),
        "weakest": near.any() * _ratio(weakest, troops, 1000),
        "strongest_rival": _log_size(
            (scene.troops * (near & (scene.kind != BOT))).max(), troops + 1000
        ),
        "gold": _log_size(scene.gold[me], 100_000),
        "city_fund": jnp.minimum(scene.gold[me] / jnp.maximum(scene.prices[seat, 0], 1), 2),
        "levels": _log_size(scene.levels[me], 1),
    }


def _grid(scene: Scene, terrain: Terrain, seat: jax.Array) -> Named:
    """Shares of each block."""
    rows = jnp.arange(len(scene.kind))
    allied = scene.ties[seat] >> TIES.index("allied") & 1 > 0
    sides = {"free": rows == 0, "own": rows == seat + 1, "allies": allied}
    sides |= {"bots": scene.kind == BOT, "rivals": rows >= 0}  # A row is on the first that fits.
    side = jnp.stack([*sides.values()]).argmax(axis=0).astype(jnp.uint8)
    side = take_flat(barrier(side), jnp.minimum(scene.owner, len(side) - 1))
    land = by_block(terrain.land)
    structure = (scene.unit_kind[seat] > 0) & (scene.unit_kind[seat] <= UNITS.index("Port"))
    x, y = scene.unit_place[seat].T[:2] // BLOCK
    return {
        "inside": by_block(terrain.inside) > 0,
        "height": by_block(terrain.height) / jnp.maximum(2 * land, 1),
        "landmass": by_block(terrain.mass) / (255 * (BLOCK // CELL) ** 2),
        **{n: by_block(terrain.land * (side == k)) / BLOCK**2 for k, n in enumerate(sides)},
        "fallout": by_block(terrain.land * scene.fallout) / BLOCK**2,
        "structure": jnp.zeros(land.shape, bool).at[y, x].max(structure),
    }


def _crop(tiles: jax.Array) -> Named:
    own, others = tiles == OWN, (tiles == FOREIGN) | (tiles == ALLIED)
    return {"free": tiles == FREE, "own": own, "others": others}
