"""Short OpenFront games whose orders are drawn at random before they are played."""

from typing import Any

import numpy as np

from envs_native.openfront.land import by_block
from envs_native.openfront.scene import BLOCK, ORDER, SeatOrders
from envs_native.openfront.terrain import DISC, Terrain

SCENARIOS = ("expansion", "invasion", "counter", "retreat", "fortress", "conquest", "crowd")
SEATS, STEPS = 6, 35


def script(kind: str, terrain: Terrain, rng: np.random.Generator, stretch: int) -> SeatOrders:
    """The orders [1 + steps, SEATS] of a game. First comes the spawn."""
    orders = SeatOrders.waiting(1 + STEPS * stretch, SEATS)

    def give(steps: Any, seat: int, order: str, player: int = 0, share: float = 0) -> None:
        orders.order[steps, seat], orders.player[steps, seat] = ORDER[order], player + 1
        orders.share[steps, seat] = share

    war = 20 * stretch + 1  # The step of the first attack.
    homes = _homes({"expansion": 1, "crowd": SEATS}.get(kind, 2), terrain, rng)
    for seat, (y, x) in enumerate(homes):
        orders.x[:, seat], orders.y[:, seat] = x, y
        give(0, seat, "spawn")
        until = {0: war - 4, 1: 2}[seat] if kind == "conquest" else war - 8
        give(slice(1, until, rng.integers(3, 6)), seat, "expand", share=rng.uniform(0.15, 0.3))
    if kind == "expansion":
        give(2, 0, "build")
        give(war - 6, 0, "upgrade")
        give([war, war + 5], 0, "expand", share=0.3)
        give(war + 6, 0, "retreat", -1)
    if kind in ("invasion", "counter", "retreat", "fortress"):
        give([war, war + 5], 0, "attack", 1, rng.uniform(0.2, 0.35))
    if kind == "counter":
        give([war + 1, war + 6], 1, "attack", 0, rng.uniform(0.2, 0.35))
    if kind == "retreat":
        give([war + 1, war + 6], 0, "retreat", 1)
    if kind == "fortress":
        give(war - 6, 1, "build")
        orders.build[war - 6, 1] = 1
    if kind == "conquest":
        give(war, 0, "attack", 1, 0.9)
    if kind == "crowd":
        for seat in range(0, SEATS, 2):
            give(war + seat, seat, "attack", seat + 1, rng.uniform(0.2, 0.35))
    return orders


def _homes(count: int, terrain: Terrain, rng: np.random.Generator) -> list[np.ndarray]:
    """Tiles on a large landmass. Each odd seat starts close to the one before it."""
    roomy = (np.asarray(by_block(terrain.disc)) == DISC) & (terrain.mass[::2, ::2] > 50)
    sites = BLOCK * np.argwhere(roomy) + BLOCK // 2
    homes: list[np.ndarray] = []
    for seat in range(count):
        gaps = [np.hypot(*(sites - home).T) for home in homes]
        fits = np.all([gap >= 32 for gap in gaps], axis=0) & np.ones(len(sites), bool)
        near = fits & (gaps[-1] <= 40) if seat % 2 else fits
        homes.append(rng.choice(sites[near if near.any() else fits]))
    return homes
