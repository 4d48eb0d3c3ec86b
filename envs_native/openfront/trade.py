"""What ports earn. Trade ships are not sailed one by one: each route pays its expected gold."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.runtime.ops import barrier, nth_true, take_flat, to_bits

from . import formulas, structures
from .charts import HARBOURS, NO_ROUTE, Sea
from .formulas import PORT, SHORT_VOYAGE
from .structures import Structures

LEVELS = 100  # A port of a higher level sends no more ships.
NEAR_PORTS = 4  # A port prefers so many of its nearest partners, or a third of them all.
FULL_SEA = 450  # Ships. The engine sends ever fewer as their number nears this.


@cache
def ships_a_tick() -> np.ndarray:
    """[1 + LEVELS], by a port's level. It tries each second, and failures raise its odds."""
    rates = np.zeros(1 + LEVELS, np.float32)
    for level in range(1, 1 + LEVELS):
        odds = np.maximum(formulas.trade_odds(level * np.arange(100)), 1)
        seconds = 1 + np.cumprod((1 - 1 / odds) ** level).sum()
        rates[level] = 1 / (10 * seconds)
    return rates


def income(
    built: Structures, sea: Sea, *, embargo: jax.Array, allied: jax.Array, tick: jax.Array
) -> jax.Array:
    """float32 [N]: each row's gold a tick. `embargo` is that of `Diplomacy`, [P, N]."""
    count = len(allied)
    ranks = jnp.arange(structures.most_ports(built), dtype=jnp.int32)
    places = nth_true(to_bits((built.kind == PORT)[None]), 0 * ranks, ranks)
    ports = jax.tree.map(lambda column: column.at[places].get(mode="fill", fill_value=0), built)
    ports = barrier(ports)
    level = ports.level * (ports.ready <= tick)

    owners = barrier(ports.owner[:, None] * count + ports.owner)
    distance = take_flat(sea.distance, ports.harbour[:, None] * HARBOURS + ports.harbour)
    straight = abs(ports.x[:, None] - ports.x) + abs(ports.y[:, None] - ports.y)
    ended = take_flat(embargo, jnp.where(owners < embargo.size, owners, 0))  # A bot has none.
    ended = jnp.maximum(ended, ended.T)
    partners = (ports.owner[:, None] != ports.owner) & (ended <= tick) & (distance < NO_ROUTE)
    weight = level * partners
    distance = jnp.maximum(distance, straight).astype(jnp.float32)
    # The nearest third of a port's partners are at about two thirds of their mean distance.
    others = (weight > 0).sum(axis=1, keepdims=True)
    near = 3 * others * straight < 2 * ((weight > 0) * straight).sum(axis=1, keepdims=True)
    bonus = jnp.int32(near | (others <= NEAR_PORTS)) + take_flat(allied, owners)
    weight = barrier(jnp.float32(weight * (1 + bonus * (straight >= SHORT_VOYAGE))))
    sent = jnp.asarray(ships_a_tick())[jnp.minimum(level, LEVELS)]
    ships = weight * (sent / jnp.maximum(weight.sum(axis=1), 1))[:, None]
    ships *= (1 + ((ships * distance).sum() / FULL_SEA) ** 4) ** -0.25
    opened = jnp.maximum(ended, jnp.maximum(ports.ready[:, None], ports.ready))
    arrived = tick - opened >= distance  # Its first ship has.
    gold = barrier(ships * arrived * formulas.trade_gold(distance))
    return jnp.zeros(count, jnp.float32).at[ports.owner].add(gold.sum(axis=0) + gold.sum(axis=1))
