"""What a nation builds, and where."""

import jax
import jax.numpy as jnp
import numpy as np

from envs_native.openfront import coasts, land, sites, structures
from envs_native.openfront.coasts import Coasts
from envs_native.openfront.dice import Dice
from envs_native.openfront.formulas import CITY, FACTORY, KINDS, PORT, POST, SAM, SILO
from envs_native.openfront.scene import NATION
from envs_native.openfront.situation import Situation
from envs_native.openfront.structures import Structures, Works
from envs_native.openfront.terrain import Terrain
from rtsjax.runtime.ops import barrier

from .tempers import Temper

SAVINGS = 30_000_000  # Until it has this for bombs, each level makes the next seem dearer.
TILES_A_STRUCTURE = 1500  # With fewer, it upgrades instead.
TILES_A_NATION = 7500  # On a map with fewer, it begins with a port.
SIEGE = 0.35  # With attackers at this share of its troops, it builds only defence posts.
SIEGE_A_POST = 0.4
FRONT = 45  # A post with an attacker's land within so many tiles is at the front.
COMPASS = np.exp(2j * np.pi * np.arange(8, dtype=np.float32) / 8)[:, None]
WHIM = 0.4  # The weight of chance in its choice of a site, where shelter and height have 1 each.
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
    posts = structures.totals(built, count, _at_front(seen, built, terrain, holder))[rows, POST]
    fortifies = affords[:, POST] & (posts < jnp.minimum(temper.posts, siege / SIEGE_A_POST))
    kind = jnp.where(besieged, POST * fortifies, kind) * seen.alive[rows]
    dense = TILES_A_STRUCTURE * standing.sum(axis=1) > seen.tiles[rows]
    blocks = land.by_middle(holder)
    roomy = ~barrier(structures.crowded_blocks(built, terrain))

    def plan(row: jax.Array, kind: jax.Array, dense: jax.Array, noise: tuple) -> Works:
        own = (built.owner == row) & (built.kind == kind)
        upgrades = own.any() & (kind != POST) & (dense | ~structures.has_room(built)[kind])
        attacker = seen.attacks[:, row].argmax()
        fits, merit = _merit(kind, terrain, own=blocks == row, enemy=blocks == attacker)
        inland = sites.best(fits & roomy, merit + WHIM * noise[0], terrain)
        berth = ((quays == row) * (1 + noise[1])).argmax().astype(jnp.int32)
        x, y = jnp.where(
            kind == PORT, jnp.stack(coasts.site(terrain.sea, berth)), jnp.stack(inland)
        )
        place = jnp.where(upgrades, (own * (1 + noise[2])).argmax().astype(jnp.int32), -1)
        return Works(row, kind, upgrades=place, x=x, y=y, harbour=coasts.harbour_of(berth))

    builders, found = dice.pick(kind > 0, 1 + len(numbers) // NATIONS_A_BUILDER)
    shapes = blocks.shape, quays.shape, built.kind.shape
    noise = tuple(dice.roll(len(builders), *shape) for shape in shapes)
    return jax.vmap(plan)(numbers[builders], kind[builders] * found, dense[builders], noise)


def _merit(
    kind: jax.Array, terrain: Terrain, *, own: jax.Array, enemy: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """By block: whether a structure may stand there, and how good a site it is.

    A post stands behind the front, and all else on high ground. Its `own` land around is shelter.
    """
    facing = sites.facing(enemy, terrain)
    front = (facing > 0) | jnp.stack(land.around(enemy)).any(axis=0)
    height = land.by_middle(land.mean_height(terrain)) / 2
    shelter = jnp.stack(land.around(own.astype(jnp.float32))).mean(axis=0)
    return own & (front | (kind != POST)), shelter + jnp.where(kind == POST, facing, height)


def _at_front(seen: Situation, built: Structures, terrain: Terrain, holder: jax.Array) -> jax.Array:
    """bool [U]: one who attacks the structure's owner has land near it."""
    x, y = built.x + FRONT * COMPASS.real, built.y + FRONT * COMPASS.imag
    around = barrier(land.at(holder, terrain.cell, x, y))
    return (land.look_up(seen.attacks, around, built.owner) > 0).any(axis=0)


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
