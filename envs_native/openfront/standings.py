"""Who is still in a game, how it ends, and what each step is worth."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from rtsjax.base import scoring
from rtsjax.env import Outcome

from .scene import HUMAN, Scene


@dataclass
class Rewards:
    """The first three weigh the change in the parts of a strength index."""

    land: float = 2.0  # The share of all land.
    troops: float = 0.5  # The share of all troops.
    economy: float = 0.5  # Structure levels, as n / (n + 8).
    place: float = 0.5  # At the end: from +1 for the first of all players to -1 for the last.
    win: float = 0.5  # And +1 for the winner, or a half for a draw.


def judge(
    rewards: Rewards,
    before: Scene,
    scene: Scene,
    humans: jax.Array,
    running: jax.Array,
    late: jax.Array,
) -> Outcome:
    """One game's step. It is over once there is a winner, it is `late`, or its humans are dead.

    A seat with no human stands for the game's own AIs, who win a game that is late.
    """
    own, rows = slice(1, 1 + len(humans)), jnp.arange(len(scene.tiles))
    valid, left = running & seated(before, humans), seated(scene, humans)
    late &= scene.winner == 0
    over = (scene.winner > 0) | late | ~(left & (humans | ~humans.any())).any()
    terminated = valid & (over | ~left)

    rank = jnp.where(rows == scene.winner, scene.land + 1, scene.tiles) * (rows > 0)
    places = 1 + (rank > rank[:, None]).sum(axis=1, dtype=jnp.int32)
    best_ai = jnp.where(late, 1, jnp.where(_ais(scene), places, len(rows)).min())
    place = jnp.where(humans, places[own] + late, best_ai).astype(jnp.int32)
    others = jnp.maximum((scene.kind > 0).sum() - 1 + late, 1)
    points = scoring.against_all(place, valid & humans)
    ending = terminated * jnp.stack([1 - 2 * (place - 1) / others, points])
    parts = jnp.concatenate([(_strength(scene) - _strength(before))[:, own], ending])
    reward = valid[:, None] * jnp.array([*vars(rewards).values()]) * parts.T
    return Outcome(
        reward=reward.astype(jnp.float32),
        valid=valid,
        terminated=terminated,
        place=place,
        truncated=jnp.bool_(False),
        done=running & over,
        stats={"seats_won": (terminated & humans & (points == 1)).sum(dtype=jnp.int32)},
    )


def seated(scene: Scene, humans: jax.Array) -> jax.Array:
    alive = scene.tiles[1 : 1 + len(humans)] > 0
    return scene.spawning | jnp.where(humans, alive, _ais(scene).any())


def _ais(scene: Scene) -> jax.Array:
    return (scene.kind > HUMAN) & (scene.tiles > 0)


def _strength(scene: Scene) -> jax.Array:
    """[3, N]"""
    troops = (scene.troops + scene.attacking) * (scene.tiles > 0)
    shares = scene.tiles / jnp.maximum(scene.land, 1), troops / jnp.maximum(troops.sum(), 1)
    return jnp.stack([*shares, scene.levels / (scene.levels + 8)])
