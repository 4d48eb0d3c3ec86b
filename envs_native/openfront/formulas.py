"""The game's formulas for humans and bots, on arrays of any shape."""

from typing import Any

import jax
import jax.numpy as jnp

from rtsjax.runtime.ops import barrier

CITY, POST = 1, 2  # Places in `scene.UNITS`.
BUILD_TICKS = {CITY: 20, POST: 50}
POST_RANGE = 30  # Tiles that a defence post reaches.
SPACING = 15  # The least tiles between two structures.


def start_troops(bot: Any) -> jax.Array:
    return jnp.where(bot, 10_000, 25_000).astype(jnp.int32)


def income(bot: Any) -> jax.Array:
    return jnp.where(bot, 50, 100).astype(jnp.int32)


def cap(tiles: Any, city_levels: Any, bot: Any) -> jax.Array:
    full = 2000 * jnp.maximum(jnp.float32(tiles), 0) ** 0.6 + 100_000 + 250_000 * city_levels
    return jnp.where(bot, full / 3, full)


def growth(troops: Any, cap: Any, bot: Any) -> jax.Array:
    """Troops a tick, before rounding. Whatever is over the cap goes at once."""
    troops = jnp.float32(troops)
    gain = (10 + troops**0.73 / 4) * (1 - troops / cap)
    return jnp.minimum(jnp.where(bot, gain / 2, gain), cap - troops)


def prices(cities: Any, posts: Any) -> tuple[jax.Array, jax.Array]:
    """Of the next city or city level, and of the next defence post."""
    return 125_000 << jnp.minimum(cities, 3), 50_000 * jnp.minimum(posts + 1, 5)


def resistance(height: Any, guarded: Any) -> tuple[jax.Array, jax.Array]:
    """How costly and how slow plains (0), highland (1) or mountain (2) is to take."""
    toll, drag = 80 + 20 * height, 16.5 + 2.75 * height + 0.75 * height**2
    return jnp.where(guarded, 5 * toll, toll), jnp.where(guarded, 3 * drag, drag)


def budget(attack: Any, defence: Any, frontier: Any, free: Any) -> jax.Array:
    """What an attack may spend in a tick. `free` land has no defender."""
    odds = jnp.clip(10 * attack / jnp.maximum(defence, 1e-3), 0.01, 0.5)
    return frontier * jnp.where(free, 2, 3 * odds)


def free_tile(attack: Any, toll: Any, drag: Any, bot: Any) -> tuple[jax.Array, jax.Array]:
    """What a tile of free land costs in troops, and of the budget."""
    return jnp.where(bot, toll / 10, toll / 5), jnp.clip(2000 * drag / attack, 5, 100)


def held_tile(
    attack: Any, defence: Any, toll: Any, drag: Any, tiles: tuple[Any, Any], bots: tuple[Any, Any]
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """What a player's tile costs the attacker, the defender and the budget.

    `tiles` and `bots` are pairs: the attacker's and the defender's.
    """
    toll = jnp.where(bots[1] & ~bots[0], 0.7 * toll, toll)
    sprawl = 0.7 + 0.3 / (1 + jnp.exp2((tiles[1] - 150_000) / 50_000))
    empire = jnp.minimum(1, 100_000 / tiles[0])
    # These belong to a player, and would otherwise be worked out again for each attack.
    factors = sprawl, defence / tiles[1], empire**0.35, empire**0.6
    sprawl, density, cheaper, quicker = barrier(factors)
    odds = defence / attack
    loss = toll * (0.48 * jnp.clip(odds, 0.6, 2) * sprawl * cheaper + 0.0052 * density)
    return loss, density, jnp.clip(odds / 5, 0.2, 1.5) * drag * sprawl * quicker
