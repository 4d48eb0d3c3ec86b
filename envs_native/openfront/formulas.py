"""The game's formulas, on arrays of any shape."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.runtime.ops import barrier

from .scene import BOT, NATION

# Places in `scene.UNITS`.
CITY, POST, FACTORY, SILO, SAM, PORT = range(1, 7)
KINDS = 1 + PORT
BUILD_TICKS = (0, 20, 50, 20, 100, 300, 50)  # By kind.
POST_RANGE = 30  # Tiles that a defence post reaches.
SPACING = 15  # The least tiles between two structures.
SHORT_VOYAGE = 300  # Tiles. Trade over fewer brings little.


class Traits(NamedTuple):
    """What a player's kind decides."""

    bot: jax.Array  # bool
    troops: jax.Array  # int32: at the start
    income: jax.Array  # int32: gold a tick
    cap: jax.Array  # Its cap on troops, as a share of a human's.
    growth: jax.Array  # Its growth, as a share of a human's.


def traits(kind: Any, difficulty: Any) -> Traits:
    """`difficulty` is a place in `scene.DIFFICULTIES`."""

    def by_kind(human: float, bot: float, nation: Any, dtype: type) -> jax.Array:
        return jnp.where(kind == NATION, nation, jnp.where(kind == BOT, bot, human)).astype(dtype)

    return Traits(
        bot=kind == BOT,
        troops=by_kind(25_000, 10_000, 12_500 + 6250 * difficulty, jnp.int32),
        income=by_kind(100, 50, 100, jnp.int32),
        cap=by_kind(1, 1 / 3, 0.5 + 0.25 * difficulty, jnp.float32),
        growth=by_kind(1, 0.5, 0.9 + 0.05 * difficulty, jnp.float32),
    )


def cap(tiles: Any, city_levels: Any, traits: Traits) -> jax.Array:
    full = 2000 * jnp.maximum(jnp.float32(tiles), 0) ** 0.6 + 100_000 + 250_000 * city_levels
    return full * traits.cap


def growth(troops: Any, cap: Any, traits: Traits) -> jax.Array:
    """Troops a tick, before rounding. Whatever is over the cap goes at once."""
    troops = jnp.float32(troops)
    gain = (10 + troops**0.73 / 4) * (1 - troops / cap)
    return jnp.minimum(gain * traits.growth, cap - troops)


def prices(levels: Any) -> jax.Array:
    """[..., KINDS]: of each kind's next level, for one who has bought and still has `levels`."""

    def doubling(count: Any) -> jax.Array:
        return 125_000 << jnp.minimum(count, 3)

    none, cities, posts, factories, silos, sams, ports = jnp.unstack(levels, axis=-1)
    commerce = doubling(factories + ports)
    by_kind = {
        CITY: doubling(cities),
        POST: 50_000 * jnp.minimum(posts + 1, 5),
        FACTORY: commerce,
        SILO: jnp.full_like(silos, 1_000_000),
        SAM: 1_500_000 * jnp.minimum(sams + 1, 2),
        PORT: commerce,
    }
    return jnp.stack([0 * none, *by_kind.values()], axis=-1)


def trade_gold(tiles: Any) -> jax.Array:
    """What a trade ship that has sailed so far brings to each of its two ports."""
    return 75_000 * jax.nn.sigmoid(0.03 * (jnp.float32(tiles) - SHORT_VOYAGE)) + 50 * tiles


def trade_odds(failures: Any) -> Any:
    """Each second, each level of a port sends a ship one time in so many, if few are at sea."""
    return 100 // (failures + 1)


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
    attack: Any,
    defence: Any,
    toll: Any,
    drag: Any,
    tiles: tuple[Any, Any],
    bots: tuple[Any, Any],
    traitor: Any,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """What a player's tile costs the attacker, the defender and the budget.

    `tiles` and `bots` are pairs: the attacker's and the defender's. `traitor` is the defender.
    """
    toll = jnp.where(bots[1] & ~bots[0], 0.7 * toll, toll)
    sprawl = 0.7 + 0.3 / (1 + jnp.exp2((tiles[1] - 150_000) / 50_000))
    empire = jnp.minimum(1, 100_000 / tiles[0])
    # These belong to a player, and would otherwise be worked out again for each attack.
    factors = sprawl, defence / tiles[1], empire**0.35, empire**0.6
    sprawl, density, cheaper, quicker = barrier(factors)
    odds = defence / attack
    loss = toll * (0.48 * jnp.clip(odds, 0.6, 2) * sprawl * cheaper + 0.0052 * density)
    cost = jnp.clip(odds / 5, 0.2, 1.5) * drag * sprawl * quicker
    return loss * jnp.where(traitor, 0.5, 1), density, cost * jnp.where(traitor, 0.8, 1)
