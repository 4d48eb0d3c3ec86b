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

from envs_native.orbitwars import flight, rules
from envs_native.orbitwars.constants import BODIES, SEATS
from envs_native.orbitwars.env import Draw, OrbitWars, opening
from envs_native.orbitwars.moves import legal_moves
from envs_native.orbitwars.rules import Board, Orders, Rules
from rtsjax.env import Shown

from .episodes import read_episode
from .verify import resimulate


def demonstrate(env: OrbitWars, path: Path) -> Iterator[Shown]:
    """Of several launches from one planet, the largest is shown."""
    episode = read_episode(path)
    env, games, before = _under(env, episode.rules), resimulate(episode), None
    for seats in episode.steps:
        with jax.enable_x64(True):  # Not across a `yield`, where it would reach the caller.
            after = next(games).boards
            if before is None:
                before = after
                continue
            orders, moves, others = _launches(before, [seat.get("action") for seat in seats])
            shown = jax.device_get(_show(env, before, after, orders))
        observation, action, outcome = jax.tree.map(lambda leaf: leaf[0], shown)
        yield Shown(observation, action, outcome, moves, others).legal(env.spec.heads)
        before = after


@lru_cache(8)
def _under(env: OrbitWars, played: Rules) -> OrbitWars:
    return dataclasses.replace(env, **dataclasses.asdict(played))


_present = jax.jit(jax.vmap(flight.present))


def _launches(boards: Board, actions: list[Any]) -> tuple[Orders, np.ndarray, np.ndarray]:
    """Each planet's largest legal launch, and by seat, the count of all and of the others."""
    bodies = np.flatnonzero(_present(boards.sky, boards.step))
    owner, garrison = np.array(boards.owner)[0], np.array(boards.ships)[0].tolist()
    angle, ships, moves = np.zeros(BODIES), np.zeros(BODIES, np.int32), np.zeros(SEATS, np.int32)
    planets = [[planet, owner[body], 0, 0, 0, garrison[body]] for planet, body in enumerate(bodies)]
    for player, action in enumerate(actions):
        for planet, heading, count in legal_moves(action, player, planets):
            moves[player] += 1
            body = bodies[planet]
            if count > ships[body] and not math.isnan(heading):  # Such a fleet just vanishes.
                angle[body], ships[body] = heading, count
    others = moves - np.bincount(owner[ships > 0], minlength=SEATS).astype(np.int32)
    return jax.tree.map(lambda part: part[None, None], Orders(owner, angle, ships)), moves, others  # type: ignore[arg-type]


@jax.jit(static_argnums=0)
def _show(env: OrbitWars, before: Board, after: Board, orders: Orders) -> tuple:
    zero = jnp.zeros(1, jnp.int32)
    state = opening(before, None, Draw(zero, zero, play_out=zero == 0))
    over = jax.vmap(lambda board: rules.over(env.rules, board))(after)
    _, outcome = jax.vmap(env.judge)(state, after, over, jax.vmap(rules.places)(after), {})
    return env.observe(before), env.translate(state, state._replace(orders=orders)), outcome
