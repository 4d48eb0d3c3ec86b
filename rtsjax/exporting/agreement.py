"""How often an exported policy decides as the original does, given the same noise."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from rtsjax.arena.match import Arena, PolicyAgent, local_mesh
from rtsjax.arena.pairings import make_pairings
from rtsjax.env import Observation, Tree, action_shape
from rtsjax.nets.actor import Actor, Forward
from rtsjax.nets.network import Network
from rtsjax.policy import Policy

GAMES = 4
FEWEST_MOVES = 30  # A rate over fewer says little.


class Sampled(NamedTuple):
    action: jax.Array
    memory: Tree


class Agreement(NamedTuple):
    """Slots with nothing to decide are not counted, since any two policies agree on those."""

    same: int  # Decisions in which both policies pick the same action.
    decisions: int  # One for each slot that acts in each step.
    same_active: int  # Active decisions in which both pick the same action.
    active: int  # Decisions in which either policy picks something other than option 0.

    def __str__(self) -> str:
        if self.active < FEWEST_MOVES:
            return f"unknown, since it acted in only {self.active} of {self.decisions:,} decisions"
        overall = f"{self.same / self.decisions:.2%} of {self.decisions:,} decisions"
        return f"{overall}, and {self.same_active / self.active:.2%} of the {self.active:,} to act"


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
    seen = []

    def watch(observation: Observation, running: np.ndarray) -> None:
        observation = jax.tree.map(np.array, observation)
        seen.append(observation._replace(acts=observation.acts & running[:, None, None]))

    agent = PolicyAgent(policy.network, policy.params, policy.temperature)
    with policy.make_env() as env:
        env.check()
        matches = make_pairings(2, env.spec.sides(min(env.spec.player_counts)), GAMES, seed=0)
        list(Arena(env, local_mesh(1), GAMES).play([agent] * 2, matches, play_out=0, watch=watch))
    return seen


@jax.jit(static_argnums=0)
def _sample(
    network: Network, params: Tree, view: Observation, noise: Tree, temperature: Tree, memory: Tree
) -> Sampled:
    apply: Tree = partial(network.apply, {"params": params})
    output = apply(view, noise=noise, temperature=temperature, memory=memory)
    return Sampled(output.action, output.memory)


def from_noise(policy: Policy) -> Forward:
    """A policy that is given its random numbers instead of a key, as an export is."""
    return partial(_sample, policy.network, policy.params)


def measure(policy: Policy, exported: Forward) -> Agreement:
    """Compare `policy` with its export, at its temperature, on positions from its own play."""
    positions = own_positions(policy)
    shape = action_shape(policy.spec.heads, positions[0])

    def actions(forward: Forward) -> np.ndarray:
        actor = Actor(policy.network, None, np.float32(policy.temperature), forward=forward)
        noise = (np.random.default_rng(t).random(shape, np.float32) for t in range(len(positions)))
        return np.array([output.action for output in map(actor.act, positions, noise)])

    acts = np.array([position.acts for position in positions])
    return compare(actions(from_noise(policy)), actions(exported), acts)
