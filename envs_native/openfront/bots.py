"""The `scripted` bot, which plays a seat on the native rules and on the real engine."""

import jax
import jax.numpy as jnp

from . import aim
from .actions import nearness, unpack_bits
from .board import WarBoard
from .charts import NO_ROUTE
from .scene import BOT, BUILDS, ORDER, SITES, Scene, SeatOrders
from .terrain import Terrain
from .to_scene import to_scene

CITY, PORT = BUILDS.index("City"), BUILDS.index("Port")


def scripted(scene: Scene, terrain: Terrain) -> SeatOrders:
    """Every seat's order."""
    seats = jnp.arange(len(scene.may), dtype=jnp.int32)
    return jax.vmap(_one_seat, (None, None, 0))(scene, terrain, seats)


def on_board(board: WarBoard, terrain: Terrain, seats: int) -> SeatOrders:
    """`scripted`, for a game that is played without the env."""
    return scripted(to_scene(board, terrain, seats, units=1, crop=False), terrain)


def _one_seat(scene: Scene, terrain: Terrain, seat: jax.Array) -> SeatOrders:
    """Take free land, build cities and ports, and attack the weakest by land or else by sea."""
    me = seat + 1
    may = {name: scene.may[seat] >> bit & 1 > 0 for name, bit in ORDER.items()}
    ground = unpack_bits(scene.sites[seat], [SITES.index("ground")]).any()
    ways = aim.passages(scene, terrain, seat)
    troops = scene.troops[me]
    fill = troops / scene.cap[me]

    # A bot's land is cheap, and it does not strike back.
    defence = scene.troops * jnp.where(scene.kind == BOT, 0.5, 1)
    victim = jnp.where(may["attack"], defence, jnp.inf).argmin()
    fights = may["attack"].any() & (((fill > 0.5) & (troops > 2 * defence[victim])) | (fill > 0.9))
    overseas = may["boat"][0] & (ways.ticks < NO_ROUTE) & (scene.border[seat] == 0)
    overseas &= (scene.sailing[seat] == 0) & (troops > 2 * defence)
    shore = (overseas * nearness(ways.ticks, terrain) / (defence + troops / 10)).argmax()
    partners = (scene.ports > 0).sum() > (scene.ports[me] > 0)
    trades = partners & (2 * scene.ports[me] < scene.levels[me]) & ways.quays.any()

    wanted = {  # The first that holds is the order.
        "spawn": scene.spawning,
        "build_port": may["build_port"][0] & scene.builds[seat, PORT] & trades,
        "build": may["build"][0] & scene.builds[seat, CITY] & ground,
        "expand": may["expand"][0] & (fill > 0.15) & (scene.sent[seat, 0] < 2000),
        "attack": fights,
        "boat": overseas.any() & (fill > 0.4 + 0.2 * (shore > 0)),
    }
    order = jnp.select([*wanted.values()], [jnp.int32(ORDER[name]) for name in wanted], 0)
    player = jnp.where(order == ORDER["boat"], shore, victim).astype(jnp.int32)
    settles = (order == ORDER["expand"]) | (player == 0)
    zero = jnp.int32(0)
    orders = SeatOrders(
        order=order,
        player=player,
        x=zero,
        y=zero,
        unit=zero,
        build=jnp.where(order == ORDER["build_port"], PORT, CITY).astype(jnp.int32),
        share=jnp.where(settles, 0.2, 0.35).astype(jnp.float32),
    )
    return aim.placed(scene, terrain, seat, ways, orders)
