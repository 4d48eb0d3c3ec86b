"""What the game's own AIs know when they decide, and what they draw at the start."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from .dice import Dice
from .scene import NATION

# The least ticks between a nation's turns, and the first that are too many, by difficulty.
NATION_PERIODS = (65, 100), (55, 70), (45, 60), (30, 50)
BOT_PERIODS = 40, 80
BOAT_SHARE = 0.2  # Of the troops at home.
NO_BOAT, ANYWHERE = -1, -2  # In `Moves.sails`.


class Habits(NamedTuple):
    """[N]"""

    period: jax.Array  # int32: ticks between its turns
    phase: jax.Array  # int32: the tick of its first turn
    trigger: jax.Array  # The share of its cap at which it attacks a player
    reserve: jax.Array  # The share of its cap that stays home when it attacks a player
    expand: jax.Array  # The share of its cap that stays home when it takes free land
    looks: jax.Array  # bool: a bot still looks for free land


class Situation(NamedTuple):
    """The first fields are by row, [N], and the last five are [N, N]."""

    tick: jax.Array
    ticks: jax.Array  # In a step.
    difficulty: jax.Array
    due: jax.Array  # bool: it is alive, and its turn falls in this step
    kind: jax.Array
    alive: jax.Array
    traitor: jax.Array
    home: jax.Array  # [N, 2]
    tiles: jax.Array
    troops: jax.Array  # float32
    cap: jax.Array
    attacks: jax.Array
    touches: jax.Array  # They have a border on land.
    near: jax.Array  # They touch, or face each other across a ford. The other is alive, or free.
    sails: jax.Array  # The row has a boat to spare, and they are on the same water.
    allied: jax.Array


class Moves(NamedTuple):
    """Of some rows, [R]."""

    sent: jax.Array  # float32 [R, N]: troops for attacks on land
    sails: jax.Array  # int32: the row to whose nearest berth a boat goes, NO_BOAT or ANYWHERE
    cargo: jax.Array  # float32: that boat's troops


def draw_habits(dice: Dice, kind: jax.Array, difficulty: jax.Array) -> Habits:
    count = len(kind)
    periods = jnp.array(NATION_PERIODS, jnp.int32)[difficulty], jnp.array(BOT_PERIODS, jnp.int32)
    low, high = jnp.where((kind == NATION)[:, None], *periods).T
    period = low + ((high - low) * dice.roll(count)).astype(jnp.int32)
    trigger, reserve, expand = (
        (percent + jnp.floor(10 * dice.roll(count))) / 100 for percent in (50, 30, 10)
    )
    phase = (period * dice.roll(count)).astype(jnp.int32)
    return Habits(period, phase, trigger, reserve, expand, looks=jnp.ones(count, bool))


def due(habits: Habits, tick: jax.Array, ticks: int) -> jax.Array:
    """Whose turn is nearest to the start of this step. The first step also has the earlier ones."""
    return (habits.phase - tick + ticks // 2) % habits.period < ticks


def by_land_or_sea(troops: jax.Array, touches: jax.Array) -> Moves:
    """Send `troops` [R, N] on land where they can. The most of the rest go by boat."""
    overseas = troops * ~touches
    cargo = overseas.max(axis=1)
    sails = jnp.where(cargo >= 1, overseas.argmax(axis=1).astype(jnp.int32), NO_BOAT)
    return Moves(troops * touches, sails, cargo)
