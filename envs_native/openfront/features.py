"""What a policy sees of a scene, whichever of the two games it comes from."""

from typing import Any

import jax
import jax.numpy as jnp

from rtsjax import tiles as slots
from rtsjax.env import Observation
from rtsjax.runtime.ops import barrier, take_flat

from . import actions
from .actions import ActionSpace, Outlook, nearness
from .charts import NO_ROUTE
from .diplomacy import ALLIANCE_TICKS
from .land import by_block
from .scene import (
    ALLIED,
    BLOCK,
    BOT,
    BUILDS,
    CELL,
    FOREIGN,
    FREE,
    NATION,
    ORDER,
    OWN,
    TIES,
    UNITS,
    Scene,
)
from .terrain import Terrain

Named = dict[str, Any]
CITY, PORT = BUILDS.index("City"), BUILDS.index("Port")


def observe(
    scene: Scene, terrain: Terrain, seat: jax.Array, space: ActionSpace, limit: int
) -> tuple:
    """One seat's view of a game that ends at tick `limit`, and the names of its features."""
    outlook = space.outlook(scene, terrain, seat)
    everyone = jnp.append(seat + 1, outlook.rows)
    players, own = _players(scene, seat, everyone), _seat(scene, seat, limit)
    paired = ["troop_ratio", "touches"]
    images = {}
    if space.grid:
        units = _units(scene, seat, reach=128)
        images = {"grid": _grid(scene, terrain, seat), "crop": _crop(scene.crop[seat])}
    else:
        units = _units(scene, seat, reach=terrain.side / 4)
        players |= _prospects(scene, terrain, outlook, everyone)
        own |= _overseas(scene, terrain, outlook)
        paired += ["by_sea", "conquest"]
    # Players come first among the entities, and each kind has zeros for the other's features.
    count, capacity = len(everyone), scene.unit_kind.shape[1]
    groups = (players, count, (0, capacity)), (units, capacity, (count, 0))
    entities = {
        name: jnp.pad(jnp.broadcast_to(value, size).astype(jnp.float32), padding)
        for group, size, padding in groups
        for name, value in group.items()
    }
    named = {"entity": entities, "seat": own, "pair": {name: entities[name] for name in paired}}
    entity, scalars, pair = (jnp.stack([*each.values()], -1) for each in named.values())
    present = jnp.concatenate([everyone > 0, scene.unit_kind[seat] > 0])
    playing = (scene.spawning | (scene.tiles[seat + 1] > 0))[None]
    view = Observation(
        first=scene.spawning,
        entities=entity * present[:, None],
        present=present,
        owner=jnp.zeros(len(present), jnp.int32),  # All of them are pooled into the seat.
        seats=scalars[None].astype(jnp.float32),
        seated=playing,
        acts=playing,
        candidates=jnp.arange(len(present), dtype=jnp.int32)[:, None],
        pairs=(pair * present[:, None])[:, None],
        masks=space.masks(scene, outlook),
        **{name: _image([*planes.values()]) for name, planes in images.items()},
    )
    return view, {f"{kind}_features": tuple(each) for kind, each in (named | images).items()}


def tiles(tile_map: jax.Array, seat: jax.Array) -> jax.Array:
    """A game's tiles, with the seat's own in the slot that is kept for them."""
    slot = (slots.FREE + seat + 1).astype(jnp.uint16)
    return jnp.where(tile_map % slots.SLOTS == slot, tile_map - slot + slots.OWN, tile_map)


def _image(shares: list[jax.Array]) -> jax.Array:
    """uint8 [rows, columns, channels]"""
    # Without the barrier, XLA merges the factors, and some halves round the other way.
    planes = [(255 * share.astype(jnp.float32)).round() for share in barrier(shares)]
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


def _prospects(scene: Scene, terrain: Terrain, outlook: Outlook, rows: jax.Array) -> Named:
    """What a seat without a grid also knows of each player."""
    seat = outlook.seat
    own = scene.troops[seat + 1]
    troops, tiles = scene.troops[rows], scene.tiles[rows]
    # About what all its land would cost, at good odds on highland: see `formulas.held_tile`.
    price = (29 * tiles + troops / 2) * jnp.where(scene.kind[rows] == BOT, 0.7, 1)
    return {
        "nation": scene.kind[rows] == NATION,
        "cap_ratio": _ratio(scene.cap[rows], scene.cap[seat + 1], 1000),
        "conquest": _ratio(price, own, 1000),
        "loot": _log_size(scene.gold[rows], scene.prices[seat, CITY] + 1),
        "ports": _log_size(scene.ports[rows], 1),
        "reachable": outlook.ways.ticks[rows] < NO_ROUTE,
        "by_sea": nearness(outlook.ways.ticks[rows], terrain),
        "sailing": _log_size(scene.sailing[seat, rows], 0.2 * troops + 200),
        "landing": _log_size(scene.landing[seat, rows], 0.2 * own + 200),
        "alliance_left": scene.expiry[seat, rows] / ALLIANCE_TICKS,
        "may_ally": scene.may[seat, rows] >> ORDER["ally"] & 1,
    }


def _overseas(scene: Scene, terrain: Terrain, outlook: Outlook) -> Named:
    """What a seat without a grid also knows of its game."""
    seat, me = outlook.seat, outlook.seat + 1
    rows = jnp.arange(len(scene.tiles))
    allied, embargoed, embargoes, asks = actions.unpack_bits(
        scene.ties[seat], [TIES.index(tie) for tie in ("allied", "embargoed", "embargoes", "asks")]
    )
    others = (scene.tiles > 0) & (rows > 0) & (rows != me)
    rivals = others & (scene.kind != BOT)
    foes = others & ~allied
    near = foes & (scene.border[seat] > 0)
    afloat = foes & ~near & (outlook.ways.ticks < NO_ROUTE)
    troops, land = scene.troops[me], jnp.maximum(scene.land, 1)
    return {
        "map_size": jnp.log(land / 300_000),
        "free_by_sea": nearness(outlook.ways.ticks[0], terrain),
        "free_tiles": _log_size(jnp.maximum(land - scene.tiles[1:].sum(), 0), troops / 20 + 100),
        "settlers": _log_size(scene.sailing[seat, 0], 2000),
        "sailing": _log_size(scene.sailing[seat, 1:].sum(), 0.1 * scene.cap[me] + 1),
        "landing": _log_size(scene.landing[seat].sum(), 0.2 * troops + 200),
        "boat_ready": scene.may[seat, 0] >> ORDER["boat"] & 1,
        "foes_by_land": _log_size(near.sum(), 1),
        "bots_by_land": _log_size((near & ~rivals).sum(), 1),
        "weakest_by_sea": _ratio(jnp.where(afloat, scene.troops, 20 * troops).min(), troops, 1000),
        "bots_land": 2 * jnp.sqrt((scene.tiles * (others & ~rivals)).sum() / land),
        "allies_land": 2 * jnp.sqrt((scene.tiles * allied).sum() / land),
        "rivals": _log_size(rivals.sum(), 1),
        "rivals_cap": _ratio((scene.cap * rivals).max(), scene.cap[me], 1000),
        "requests": asks.any(),
        "traitor": scene.traitor[me],
        "ports": _log_size(scene.ports[me], 1),
        "partners": _log_size((scene.ports * (others & ~embargoed & ~embargoes)).sum(), 1),
        "port_fund": jnp.minimum(scene.gold[me] / jnp.maximum(scene.prices[seat, PORT], 1), 2),
        "city_price": _log_size(scene.prices[seat, CITY], 125_000),
    }


def _units(scene: Scene, seat: jax.Array, reach: Any) -> Named:
    """Places are in units of `reach` tiles from the middle of the seat's land."""
    kind, place = scene.unit_kind[seat], scene.unit_place[seat]
    offsets = jnp.tanh((place - jnp.tile(scene.centre[seat], 2)) / reach).T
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
        "city_fund": jnp.minimum(scene.gold[me] / jnp.maximum(scene.prices[seat, CITY], 1), 2),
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
