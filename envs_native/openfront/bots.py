"""The `scripted` bot, which plays a seat on the land rules and on the real engine."""

import jax
import jax.numpy as jnp

from .actions import unpack_bits
from .land import by_block
from .maps import Terrain
from .rules import WarBoard
from .scene import BLOCK, ORDER, SITES, Scene, SeatOrders
from .to_scene import to_scene


def scripted(scene: Scene, terrain: Terrain, key: jax.Array) -> SeatOrders:
    """Every seat's order."""
    seats = len(scene.may)
    each = jax.vmap(_one_seat, (None, None, 0, 0))
    return each(scene, terrain, jnp.arange(seats), jax.random.split(key, seats))


def on_board(board: WarBoard, terrain: Terrain, key: jax.Array, seats: int) -> SeatOrders:
    """`scripted`, for a game that is played without the env."""
    return scripted(to_scene(board, terrain, seats, units=1), terrain, key)


def _one_seat(scene: Scene, terrain: Terrain, seat: jax.Array, key: jax.Array) -> SeatOrders:
    """Spawn on the largest landmass, expand, build cities, and attack the weakest neighbour."""
    me = seat + 1
    may = {name: scene.may[seat] >> bit & 1 > 0 for name, bit in ORDER.items()}
    sites = dict(zip(SITES, unpack_bits(scene.sites[seat], range(len(SITES))), strict=True))
    score = 1 + jax.random.uniform(key, sites["spawn"].shape, jnp.float32)
    spawns = sites["spawn"] * (1.0 + by_block(terrain.mass)) ** 4
    score *= jnp.where(scene.spawning, spawns, sites["ground"])
    block = jnp.divmod(score.argmax(), score.shape[1])
    y, x = (BLOCK * place.astype(jnp.int32) + BLOCK // 2 for place in block)
    victim = jnp.where(may["attack"], scene.troops, jnp.inf).argmin().astype(jnp.int32)
    fill = scene.troops[me] / scene.cap[me]
    strong = scene.troops[me] > 2 * scene.troops[victim]
    wanted = {  # The first that holds is the order.
        "spawn": scene.spawning,
        "build": may["build"][0] & scene.builds[seat, 0] & sites["ground"].any(),
        "expand": may["expand"][0] & (fill > 0.15) & (scene.sent[seat, 0] < 2000),
        "attack": may["attack"].any() & (((fill > 0.5) & strong) | (fill > 0.9)),
    }
    order = jnp.select([*wanted.values()], [jnp.int32(ORDER[name]) for name in wanted], 0)
    share = jnp.where(order == ORDER["expand"], 0.2, 0.35).astype(jnp.float32)
    return SeatOrders(order, victim, x, y, unit=jnp.int32(0), build=jnp.int32(0), share=share)
