"""How often an exported policy decides as the original does."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from rtsjax.env import Observation, Tree
from rtsjax.policy import Policy

from .match import Arena, Weights, local_mesh
from .schedule import fixtures

GAMES = 4
Greedy = Callable[[Observation, Tree], tuple[jax.Array, Tree]]  # An action, and the next memory.


class Agreement(NamedTuple):
    """Slots with nothing to decide are not counted, since any two policies agree on those."""

    same: int
    decisions: int
    same_active: int  # Of `active`.
    active: int  # Decisions in which either policy picks something other than option 0.

    def __str__(self) -> str:
        text = f"{self.same / max(self.decisions, 1):.2%} of {self.decisions:,} greedy decisions"
        if self.active:
            text += f", and {self.same_active / self.active:.2%} of the {self.active:,} to act"
        return text


def compare(original: np.ndarray, exported: np.ndarray, acts: np.ndarray) -> Agreement:
    """Actions are [..., slots, columns]. A decision agrees if all of its columns do."""
    same = (original == exported).all(axis=-1)
    active = acts & (original.any(axis=-1) | exported.any(axis=-1))
    return Agreement(*(int(mask.sum()) for mask in (same & acts, acts, same & active, active)))


def own_positions(policy: Policy) -> list[Observation]:
    """Batches of observations from the policy's games against itself."""
    env, seen = policy.make_env(), []

    def watch(observation: Observation, running: np.ndarray) -> None:
        observation = jax.tree.map(np.array, observation)
        seen.append(observation._replace(acts=observation.acts & running[:, None, None]))

    schedule = fixtures(2, min(env.spec.player_counts), GAMES, seed=0)
    arena = Arena(env, local_mesh(1), GAMES)
    sides = [Weights(policy.network, policy.params)]
    with env:
        env.check()
        arena.play(sides * 2, schedule, play_out=0, watch=watch)
    return seen


def greedy(policy: Policy) -> Greedy:
    def decide(view: Observation, memory: Tree) -> tuple[jax.Array, Tree]:
        decision = policy.act(view, jax.random.key(0), 0, memory)
        return decision.action, decision.memory

    return decide


def measure(policy: Policy, exported: Greedy) -> Agreement:
    """Compare `policy` with another way to get greedy actions, on positions from its own play."""
    positions = own_positions(policy)

    def actions(decide: Greedy) -> np.ndarray:
        found, memory = [], policy.network.blank_memory(positions[0])
        for position in positions:
            action, memory = decide(position, memory)
            found.append(action)
        return np.array(found)

    acts = np.array([position.acts for position in positions])
    return compare(actions(greedy(policy)), actions(exported), acts)
