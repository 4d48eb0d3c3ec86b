"""What a nation builds, and where."""

import jax
import jax.numpy as jnp

from envs_native.openfront import coasts, land, sites, structures
from envs_native.openfront.coasts import Coasts
from envs_native.openfront.dice import Dice
from envs_native.openfront.formulas import CITY, FACTORY, KINDS, PORT, POST, SAM, SILO
from envs_native.openfront.scene import NATION
from envs_native.openfront.situation import Situation
from envs_native.openfront.structures import Structures, Works
from envs_native.openfront.terrain import Terrain

from .tempers import Temper

SAVINGS = 30_000_000  # Until it has this for bombs, each level makes the next seem dearer.
TILES_A_STRUCTURE = 1500  # With fewer, it upgrades instead.
TILES_A_NATION = 7500  # On a map with fewer, it begins with a port.
SIEGE = 0.35  # With attackers at this share of its troops, it builds only defence posts.
SIEGE_A_POST = 0.4
FRESH_POST = 600  # Ticks for which a post is taken to be near the front. Fitted to the engine.
NATIONS_A_BUILDER = 12  # One of so many may build in a step. The others wait.


def decide(
    seen: Situation,
    built: Structures,
    terrain: Terrain,
    temper: Temper,
    dice: Dice,
    *,
    rows: slice,
    holder: jax.Array,
    shores: Coasts,
    prices: jax.Array,
    gold: jax.Array,
) -> Works:
    """`prices` are [N, KINDS], and `holder` is by cell."""
    count = len(seen.kind)
    numbers = jnp.arange(count, dtype=jnp.int32)[rows]
    owned = structures.totals(built, count, built.level)[rows]
    standing = structures.totals(built, count, 1 + 0 * built.level)[rows]
    quays = jnp.where(terrain.sea.wide, shores.holder, coasts.NO_BERTH)
    coastal = (quays == numbers[:, None, None]).any(axis=(1, 2))
    packed = TILES_A_NATION * (seen.kind == NATION).sum() > terrain.land.sum(dtype=jnp.int32)

    markup = jnp.ones(KINDS, jnp.float32).at[SAM].set(0.3).at[POST].set(0) * owned
    seeming = prices[rows] * (1 + markup * (gold[rows, None] < SAVINGS))
    affords = gold[rows, None] >= seeming
    kind = _by_shortfall(owned, affords, coastal, temper, packed=packed)

    siege = seen.attacks[:, rows].sum(axis=0) / jnp.maximum(seen.troops[rows], 1)
    besieged = (siege >= SIEGE) & (temper.posts > 0) & owned.any(axis=1)
    fresh = structures.totals(built, count, built.ready > seen.tick - FRESH_POST)[rows, POST]
    fortifies = affords[:, POST] & (fresh < jnp.minimum(temper.posts, siege / SIEGE_A_POST))
    kind = jnp.where(besieged, POST * fortifies, kind) * seen.alive[rows]
    dense = TILES_A_STRUCTURE * standing.sum(axis=1) > seen.tiles[rows]

    def plan(row: jax.Array, kind: jax.Array, dense: jax.Array, noise: tuple) -> Works:
        own = (built.owner == row) & (built.kind == kind)
        upgrades = own.any() & (kind != POST) & (dense | ~structures.has_room(built)[kind])
        blocks = land.by_middle(holder)
        enemy = (kind == POST) & (blocks == seen.attacks[:, row].argmax())
        score = noise[0] + sites.facing(enemy, terrain)
        inland = sites.best(blocks == row, score, terrain)
        berth = ((quays == row) * (1 + noise[1])).argmax().astype(jnp.int32)
        x, y = jnp.where(
            kind == PORT, jnp.stack(coasts.site(terrain.sea, berth)), jnp.stack(inland)
        )
        place = jnp.where(upgrades, (own * (1 + noise[2])).argmax().astype(jnp.int32), -1)
        return Works(row, kind, upgrades=place, x=x, y=y, harbour=coasts.harbour_of(berth))

    builders, found = dice.pick(kind > 0, 1 + len(numbers) // NATIONS_A_BUILDER)
    shapes = land.by_middle(holder).shape, quays.shape, built.kind.shape
    noise = tuple(dice.roll(len(builders), *shape) for shape in shapes)
    return jax.vmap(plan)(numbers[builders], kind[builders] * found, dense[builders], noise)


def _by_shortfall(
    owned: jax.Array, affords: jax.Array, coastal: jax.Array, temper: Temper, packed: jax.Array
) -> jax.Array:
    """The first kind of which it has too few for its cities, and that it can afford, or 0."""
    cities = owned[:, CITY]
    silos = jnp.where(owned[:, SILO] == 0, 0.4, 0.2) * (owned[:, SILO] < 3)
    to_a_city = {
        PORT: 0.75 * coastal,
        FACTORY: jnp.where(coastal, 0.75 * 0.33, 0.75),
        SAM: temper.sams,
        SILO: silos,
    }
    wanted = {
        kind: owned[:, kind] + 1 <= cities * ratio + 1e-4 for kind, ratio in to_a_city.items()
    }
    wanted[PORT] |= packed & (cities == 0) & coastal
    wanted[FACTORY] |= packed & (cities == 0) & ~coastal
    wanted[CITY] = jnp.ones_like(coastal)
    fits = [wish & affords[:, kind] for kind, wish in wanted.items()]
    return jnp.select(fits, [jnp.int32(kind) for kind in wanted], 0)
