"""Kaggle's episodes as steps to imitate."""

import dataclasses
import math
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from envs_native.orbitwars.agent_files.moves import legal_moves
from envs_native.orbitwars.constants import BODIES, SEATS
from envs_native.orbitwars.rules import Board, FleetOrders, Rules
from envs_native.orbitwars.simulator import OrbitWarsSimulator, ResetChoice, bare, initial_state
from rtsjax.env import Shown

from .episodes import read_episode
from .verify import resimulate


def demonstrate(env: OrbitWarsSimulator, path: Path) -> Iterator[Shown]:
    """Of several launches from one planet, the largest is shown."""
    episode = read_episode(path)
    env = _with_rules(bare(env), episode.rules)
    games = resimulate(episode)
    with jax.enable_x64(True):  # Not across a `yield`, where it would reach the caller.
        game = next(games)  # Each further `next` advances this same game.
    for seats in episode.steps[1:]:
        before, bodies = game.boards, game.bodies
        with jax.enable_x64(True):
            after = next(games).boards
            orders, moves, others = _launches(before, bodies, seats)
            shown = jax.device_get(_show(env, before, after, orders))
        observation, action, outcome = jax.tree.map(lambda leaf: leaf[0], shown)
        yield Shown(observation, action, outcome, moves, inexpressible=others).legal(env.spec.heads)


@lru_cache(8)
def _with_rules(env: OrbitWarsSimulator, played: Rules) -> OrbitWarsSimulator:
    return dataclasses.replace(env, **dataclasses.asdict(played))


def _launches(
    boards: Board, bodies: list[int], seats: list[dict[str, Any]]
) -> tuple[FleetOrders, np.ndarray, np.ndarray]:
    """Each planet's largest legal launch, and by seat, the count of all and of the others."""
    owner, garrison = np.array(boards.owner)[0], np.array(boards.ships)[0].tolist()
    angle, ships = np.zeros(BODIES), np.zeros(BODIES, np.int32)
    moves = np.zeros(SEATS, np.int32)
    planets = [[planet, owner[body], 0, 0, 0, garrison[body]] for planet, body in enumerate(bodies)]
    for player, seat in enumerate(seats):
        for planet, heading, count in legal_moves(seat.get("action"), player, planets):
            moves[player] += 1
            body = bodies[planet]
            if count > ships[body] and not math.isnan(heading):  # Such a fleet just vanishes.
                angle[body], ships[body] = heading, count
    others = moves - np.bincount(owner[ships > 0], minlength=SEATS).astype(np.int32)
    columns: Any = (part[None, None] for part in (owner, angle, ships))
    return FleetOrders(*columns), moves, others


@jax.jit(static_argnums=0)
def _show(env: OrbitWarsSimulator, before: Board, after: Board, orders: FleetOrders) -> tuple:
    zero = jnp.zeros(1, jnp.int32)
    state = initial_state(before, None, ResetChoice(zero, zero, play_out=zero == 0))
    outcome = env.score_whole_game(before, after)
    return env.observe(before), env.translate(state, state._replace(orders=orders)), outcome
