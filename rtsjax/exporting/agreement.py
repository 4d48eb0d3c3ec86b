"""How often an exported policy decides as the original does, given the same noise."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from rtsjax.arena.match import Arena, PolicyAgent, local_mesh
from rtsjax.arena.pairings import make_pairings
from rtsjax.env import Observation, Tree, action_shape
from rtsjax.nets.network import Network
from rtsjax.policy import Policy

GAMES = 4
FEWEST_MOVES = 30  # A rate over fewer says little.
# From an observation, noise, a temperature and a memory to an action and the next memory.
Decide = Callable[[Observation, np.ndarray, np.float32, Tree], tuple[jax.Array, Tree]]


class Agreement(NamedTuple):
    """Slots with nothing to decide are not counted, since any two policies agree on those."""

    same: int
    decisions: int
    same_active: int  # Of `active`.
    active: int  # Decisions in which either policy picks something other than option 0.

    def __str__(self) -> str:
        if self.active < FEWEST_MOVES:
            return f"unknown, since it acted in only {self.active} of {self.decisions:,} decisions"
        return (
            f"{self.same / self.decisions:.2%} of {self.decisions:,} decisions, "
            f"and {self.same_active / self.active:.2%} of the {self.active:,} to act"
        )


class Trial(NamedTuple):
    """A game that an export has played."""

    ending: str
    agreement: Agreement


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

    schedule = make_pairings(2, min(env.spec.player_counts), GAMES, seed=0)
    arena = Arena(env, local_mesh(1), GAMES)
    sides = [PolicyAgent(policy.network, policy.params, policy.temperature)]
    with env:
        env.check()
        list(arena.play(sides * 2, schedule, play_out=0, watch=watch))
    return seen


def decider(policy: Policy) -> Decide:
    return partial(_decide, policy.network, policy.params)


@jax.jit(static_argnums=0)
def _decide(
    network: Network, params: Tree, view: Observation, noise: Tree, temperature: Tree, memory: Tree
) -> tuple[jax.Array, Tree]:
    inputs = {"noise": noise, "temperature": temperature, "memory": memory}
    decision: Tree = network.apply({"params": params}, view, **inputs)
    return decision.action, decision.memory


def measure(policy: Policy, exported: Decide) -> Agreement:
    """Compare `policy` with its export, at its temperature, on positions from its own play."""
    positions = own_positions(policy)
    shape = action_shape(policy.spec.heads, positions[0])

    def actions(decide: Decide) -> np.ndarray:
        found, memory = [], policy.network.blank_memory(positions[0])
        for seed, position in enumerate(positions):
            noise = np.random.default_rng(seed).random(shape, np.float32)
            action, memory = decide(position, noise, np.float32(policy.temperature), memory)
            found.append(action)
        return np.array(found)

    acts = np.array([position.acts for position in positions])
    return compare(actions(decider(policy)), actions(exported), acts)
