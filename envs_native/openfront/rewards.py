"""Who is still in a game, how it ends, and what each step is worth."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from rtsjax.base import scoring
from rtsjax.env import Outcome

from .scene import HUMAN, Scene


@dataclass
class OpenFrontRewards:
    """The `env.rewards` config: the weight of each part of a step's reward."""

    land: float = 2.0  # Weight of the change in the seat's share of the land.
    troops: float = 0.5  # Weight of the change in the seat's share of all troops.
    economy: float = 0.5  # Weight of the change in n / (n + 8), for n levels of structures.
    place: float = 0.5  # Weight of the final rank: +1 for the first of all players, -1 the last.
    win: float = 0.5  # Weight of the result: 1 for the winner, and a half for a draw.


def step_outcome(
    rewards: OpenFrontRewards,
    before: Scene,
    scene: Scene,
    humans: jax.Array,
    running: jax.Array,
    late: jax.Array,
) -> Outcome:
    """One game's step. It is over once there is a winner, it is `late`, or its humans are dead.

    A seat with no human stands for the game's own AIs, who win a game that is late.
    """
    own = slice(1, 1 + len(humans))
    rows = jnp.arange(len(scene.tiles))
    valid = running & seated(before, humans)
    left = seated(scene, humans)
    late &= scene.winner == 0
    over = (scene.winner > 0) | late | ~(left & (humans | ~humans.any())).any()
    terminated = valid & (over | ~left)

    rank = jnp.where(rows == scene.winner, scene.land + 1, scene.tiles) * (rows > 0)
    places = 1 + (rank > rank[:, None]).sum(axis=1, dtype=jnp.int32)
    best_ai = jnp.where(late, 1, jnp.where(_ais(scene), places, len(rows)).min())
    place = jnp.where(humans, places[own] + late, best_ai).astype(jnp.int32)
    others = jnp.maximum((scene.kind > 0).sum() - 1 + late, 1)
    score = scoring.against_all(place, valid & humans)
    ending = terminated * jnp.stack([1 - 2 * (place - 1) / others, score])
    parts = jnp.concatenate([(_potentials(scene) - _potentials(before))[:, own], ending])
    reward = valid[:, None] * jnp.array([*vars(rewards).values()]) * parts.T
    counts = {
        "seats_won": terminated & humans & (score == 1),
        "seats_eliminated": valid & humans & ~left,
    }
    return Outcome(
        reward=reward.astype(jnp.float32),
        valid=valid,
        terminated=terminated,
        place=place,
        truncated=jnp.bool_(False),
        done=running & over,
        stats={name: count.astype(jnp.int32) for name, count in counts.items()},
    )


def seated(scene: Scene, humans: jax.Array) -> jax.Array:
    alive = scene.tiles[1 : 1 + len(humans)] > 0
    return scene.spawning | jnp.where(humans, alive, _ais(scene).any())


def _ais(scene: Scene) -> jax.Array:
    return (scene.kind > HUMAN) & (scene.tiles > 0)


def _potentials(scene: Scene) -> jax.Array:
    """[3, N]: the potentials whose changes are the land, troops and economy rewards."""
    troops = (scene.troops + scene.attacking) * (scene.tiles > 0)
    shares = scene.tiles / jnp.maximum(scene.land, 1), troops / jnp.maximum(troops.sum(), 1)
    return jnp.stack([*shares, scene.levels / (scene.levels + 8)])
