"""What a nation spends on bombs and warships.

A bomb falls at once. It kills troops and destroys structures, but leaves the land as it was.
A warship only costs gold.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from envs_native.openfront import land, structures
from envs_native.openfront.dice import Dice
from envs_native.openfront.diplomacy import HOSTILE
from envs_native.openfront.formulas import PORT, SILO
from envs_native.openfront.scene import BOT, HUMAN
from envs_native.openfront.situation import Situation
from envs_native.openfront.structures import Structures
from envs_native.openfront.terrain import Terrain
from rtsjax.runtime.ops import barrier

from .attacks import least
from .building import SAVINGS
from .tempers import HARD, Temper

ATOM, HYDROGEN, WARSHIP = range(3)
PRICES = np.array([750_000, 5_000_000], np.int32)  # Of the two bombs.
MARKUPS = np.array([1.5, 1.25], np.float32)  # Each bomb makes the next seem so much dearer.
RADII = np.array([30, 100], np.int32)
BURNT = np.array([1640, 25_760], np.float32)  # Tiles: all of an inner disc, and half of the rest.
PATROLS = 50  # With a port and no warship, it buys one on one turn in so many.
AIMS = 8  # It tries so many of its target's structures, and as many other places.
# The aim and around it, in radii: the places that must all be the target's.
RING = np.array(
    [(x, y) for x in (0, -1, 1) for y in (0, -1, 1)] + [(0.5, 0.5), (-0.5, -0.5)], np.float32
)


class Strike(NamedTuple):
    """A step's one bomb, if any, and all that the nations have bought."""

    survivors: jax.Array  # float32 [N]: the share of each row's troops that is left
    destroyed: jax.Array  # bool [U]
    bought: jax.Array  # int32 [R, 3]: atom bombs, hydrogen bombs and warships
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
    armed: jax.Array,
    raided: jax.Array,
) -> Strike:
    """`armed` [R, 3] is what each has bought so far. A boat has just left for the `raided` [R]."""
    count, nations = len(seen.kind), len(gold)
    owned = structures.totals(built, count, built.ready <= seen.tick)[rows]
    due = seen.due[rows]
    patrols = due & (armed[:, WARSHIP] == 0) & dice.one_in(PATROLS, nations)
    price = 250_000 * jnp.minimum(armed[:, WARSHIP] + 1, 4)
    sails = patrols | (raided & (dice.roll(nations) < temper.coast_guard))
    sails &= (owned[:, PORT] > 0) & (gold >= price)

    desperate = seen.attacks[:, rows].sum(axis=0) >= seen.troops[rows]
    frank = (seen.alive.sum() == 2) | (gold > SAVINGS) | (desperate & (seen.difficulty >= HARD))
    seeming = PRICES * jnp.where(frank[:, None], 1, MARKUPS ** armed[:, :WARSHIP])
    affords = (gold - sails * price)[:, None] >= seeming
    saves = (jnp.arange(nations) % 3 == 2) & ~desperate  # A third wait for a hydrogen bomb.
    aimed = _target(seen, relation, temper, rows)
    aimed &= (seen.kind != HUMAN) | seen.traitor | (dice.roll(nations, 1) < temper.nerve)
    ready = due & (owned[:, SILO] > 0) & (affords[:, HYDROGEN] | (affords[:, ATOM] & ~saves))
    (bomber,), (found,) = dice.pick(ready & (aimed & (seen.kind != BOT)).any(axis=1), 1)
    bomb, target = affords[bomber, HYDROGEN].astype(jnp.int32), aimed[bomber].argmax()

    clear, destroyed = _aim(seen, built, terrain, dice, holder=holder, target=target, bomb=bomb)
    falls = found & clear
    burnt = jnp.minimum(jnp.asarray(BURNT)[bomb] / jnp.maximum(seen.tiles[target], 1), 1)
    bombs = falls & (jnp.arange(nations) == bomber)[:, None] & (jnp.arange(WARSHIP) == bomb)
    return Strike(
        survivors=jnp.where(falls & (jnp.arange(count) == target), (1 - burnt) ** 5, 1),
        destroyed=falls & destroyed,
        bought=jnp.column_stack([bombs, sails]).astype(jnp.int32),
        cost=(bombs * PRICES).sum(axis=1, dtype=jnp.int32) + sails * price,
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
    owner, shore = (land.at(plane, terrain.cell, *around) for plane in (holder, terrain.shore))
    # From Hard on, it does not mind water or free land.
    fits = jnp.where(
        seen.difficulty >= HARD, (owner == target) | (owner == 0), (owner == target) & (shore == 0)
    )
    clear = fits.all(axis=1) & (owner[:, 0] == target)
    hit = (built.kind > 0) & ((x - built.x) ** 2 + (y - built.y) ** 2 < radius**2)
    best = (clear * (1 + (hit * built.level).sum(axis=1))).argmax()
    return clear[best], hit[best]
