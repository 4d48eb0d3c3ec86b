"""Whom a nation bombs.

A bomb falls at once. It kills troops and destroys structures, but leaves the land as it was.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from envs_native.openfront import land, structures
from envs_native.openfront.dice import Dice
from envs_native.openfront.diplomacy import HOSTILE
from envs_native.openfront.formulas import SILO
from envs_native.openfront.scene import BOT, HUMAN
from envs_native.openfront.situation import Situation
from envs_native.openfront.structures import Structures
from envs_native.openfront.terrain import Terrain
from rtsjax.runtime.ops import barrier

from .attacks import least
from .building import SAVINGS
from .tempers import HARD, Temper

ATOM, HYDROGEN = range(2)
PRICES = np.array([750_000, 5_000_000], np.int32)  # Of the two bombs.
MARKUPS = np.array([1.5, 1.25], np.float32)  # Each bomb makes the next seem so much dearer.
RADII = np.array([30, 100], np.int32)
BURNT = np.array([1640, 25_760], np.float32)  # Tiles: all of an inner disc, and half of the rest.
DRY = 0.9  # A cell with a smaller share of land counts as water.
AIMS = 8  # It tries so many of its target's structures, and as many other places.
# The aim and around it, in radii: the places that must all be the target's.
RING = np.array(
    [(x, y) for x in (0, -1, 1) for y in (0, -1, 1)] + [(0.5, 0.5), (-0.5, -0.5)], np.float32
)


class Strike(NamedTuple):
    """A step's one bomb, if any."""

    survivors: jax.Array  # float32 [N]: the share of each row's troops that is left
    destroyed: jax.Array  # bool [U]
    bought: jax.Array  # int32 [R, 2]: atom bombs and hydrogen bombs
    cost: jax.Array  # int32 [R]


def decide(
    seen: Situation,
    built: Structures,
    terrain: Terrain,
    temper: Temper,
    dice: Dice,
    *,
    rows: slice,
    holder: jax.Array,
    relation: jax.Array,
    gold: jax.Array,
    dropped: jax.Array,
) -> Strike:
    """`dropped` [R, 2] are the bombs that each has used so far."""
    count, nations = len(seen.kind), len(gold)
    owned = structures.totals(built, count, built.ready <= seen.tick)[rows]
    desperate = seen.attacks[:, rows].sum(axis=0) >= seen.troops[rows]
    frank = (seen.alive.sum() == 2) | (gold > SAVINGS) | (desperate & (seen.difficulty >= HARD))
    seeming = PRICES * jnp.where(frank[:, None], 1, MARKUPS**dropped)
    affords = gold[:, None] >= seeming
    saves = (jnp.arange(nations) % 3 == 2) & ~desperate  # A third wait for a hydrogen bomb.
    aimed = _target(seen, relation, temper, rows)
    aimed &= (seen.kind != HUMAN) | seen.traitor | (dice.roll(nations, 1) < temper.nerve)
    ready = seen.due[rows] & (owned[:, SILO] > 0)
    ready &= affords[:, HYDROGEN] | (affords[:, ATOM] & ~saves)
    (bomber,), (found,) = dice.pick(ready & (aimed & (seen.kind != BOT)).any(axis=1), 1)
    bomb, target = affords[bomber, HYDROGEN].astype(jnp.int32), aimed[bomber].argmax()

    clear, destroyed = _aim(seen, built, terrain, dice, holder=holder, target=target, bomb=bomb)
    falls = found & clear
    burnt = jnp.minimum(jnp.asarray(BURNT)[bomb] / jnp.maximum(seen.tiles[target], 1), 1)
    bombs = falls & (jnp.arange(nations) == bomber)[:, None] & (jnp.arange(2) == bomb)
    return Strike(
        survivors=jnp.where(falls & (jnp.arange(count) == target), (1 - burnt) ** 5, 1),
        destroyed=falls & destroyed,
        bought=bombs.astype(jnp.int32),
        cost=(bombs * PRICES).sum(axis=1, dtype=jnp.int32),
    )


def _target(seen: Situation, relation: jax.Array, temper: Temper, rows: slice) -> jax.Array:
    """bool [R, N]: its largest attacker, or else one whom it hates, or else a runaway leader."""
    foes = seen.alive & ~seen.allied[rows]
    threat = seen.attacks[:, rows].T * (seen.kind != BOT)
    hated = foes & (relation < HOSTILE) & (seen.cap[rows, None] < 2 * seen.cap)
    lead = (seen.tiles - seen.tiles[rows, None]) / seen.tiles.sum()
    leader = foes & (seen.tiles == seen.tiles.max()) & (lead > temper.envy)
    urgency = jnp.where(threat > 0, 200 + threat, jnp.where(hated, -relation, leader))
    return barrier(least(urgency > 0, -urgency))


def _aim(
    seen: Situation,
    built: Structures,
    terrain: Terrain,
    dice: Dice,
    *,
    holder: jax.Array,
    target: jax.Array,
    bomb: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """Whether a place has only the target's land around it, and what the best such destroys."""
    radius = jnp.asarray(RADII)[bomb]
    places, _ = dice.pick((built.kind > 0) & (built.owner == target), AIMS)
    blocks, _ = dice.pick((land.by_middle(holder) == target).ravel(), AIMS)
    x, y = (
        jnp.concatenate([own[places], middles.ravel()[blocks]])[:, None]
        for own, middles in zip((built.x, built.y), land.middles(terrain), strict=True)
    )
    around = x + radius * RING[:, 0], y + radius * RING[:, 1]
    owner, tiles = (land.at(plane, terrain.cell, *around) for plane in (holder, terrain.land))
    dry = tiles >= DRY * terrain.cell**2
    # From Hard on, it does not mind water or free land.
    theirs = owner == target
    fits = jnp.where(seen.difficulty >= HARD, theirs | (owner == 0), theirs & dry)
    clear = fits.all(axis=1) & theirs[:, 0]
    hit = (built.kind > 0) & ((x - built.x) ** 2 + (y - built.y) ** 2 < radius**2)
    best = (clear * (1 + (hit * built.level).sum(axis=1))).argmax()
    return clear[best], hit[best]
