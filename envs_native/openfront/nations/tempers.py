"""How the nations' conduct differs between the four difficulties."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

NEVER = 1e9  # As a bound that is not reached.


class Temper(NamedTuple):
    """Each field has a value for Easy, Medium, Hard and Impossible."""

    nerve: Any = 0.25, 0.75, 1, 1  # The chance that it goes on with an attack on a human.
    bot_targets: Any = 1, 1.5, 3, 4  # Bots that it attacks at once, on average.
    garrison: Any = 0, 0, 0.75, 0.9  # It keeps this share of its strongest neighbour's troops.
    least_odds: Any = 0, 0, 0.2, 0.2  # It sends no fewer than this share of a target's troops.
    confusion: Any = 0.1, 0.05, 0.025, 0  # The chance that it judges an alliance by a coin.
    early_ticks: Any = 3000, 1800, 1800, 600  # Until then it may take any ally,
    early_trust: Any = 0.9, 0.7, 0.5, 0.3  # with this chance.
    loyalty: Any = 1, 1, 0.83, 0.67  # The chance that it allies with one whom it likes.
    most_allies: Any = NEVER, 4, 3, 2  # It has enough with so many, or half the time one more.
    crowd: Any = NEVER, NEVER, 0.5, 0.25  # It shuns one who is allied with this share of players.
    peer_troops: Any = 0.6, 0.7, 0.75, 0.8  # An equal has this share of its troops, or 0.1 more,
    peer_tiles: Any = 0.7, 0.8, 0.85, 0.9  # or of its tiles.
    forgives: Any = 0, 0, 50, NEVER  # The relation at which it lifts an embargo.
    sams: Any = 0.15, 0.2, 0.25, 0.3  # SAM launchers for each city.
    envy: Any = 0.4, 0.3, 0.2, 0.1  # It bombs a leader who has this share of the land more.
    coast_guard: Any = 0, 0.15, 0.5, 0.8  # The chance that it meets a boat with a warship.
    posts: Any = 0, 1, NEVER, NEVER  # The most defence posts on a front.


# Whom it attacks, by preference.
STRATEGIES = (
    ("bots", "retaliate", "betray", "hated", "weakest"),
    ("bots", "retaliate", "betray", "hated", "traitor", "weakest", "island"),
    ("bots", "retaliate", "betray", "traitor", "hated", "feeble", "victim", "weakest", "island"),
    ("retaliate", "bots", "feeble", "traitor", "betray", "victim", "hated", "weakest", "island"),
)
EASY, MEDIUM, HARD, IMPOSSIBLE = range(4)


def temper(difficulty: jax.Array) -> Temper:
    return Temper(*jnp.asarray(np.array(Temper(), np.float32).T)[difficulty])


def preference(strategy: str, difficulty: jax.Array) -> jax.Array:
    """The higher, the sooner it is tried. It is 0 for one that is not."""
    ranks = [len(own) - own.index(strategy) if strategy in own else 0 for own in STRATEGIES]
    return jnp.array(ranks, jnp.int32)[difficulty]
