"""A policy's opinion of each position of an episode: its win estimates and likeliest launches."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from envs_native.orbitwars.kaggle.episodes import Episode
from envs_native.orbitwars.kaggle.verify import resimulate
from envs_native.orbitwars.rules import Board, Rules
from envs_native.orbitwars.simulator import bare
from rtsjax.nets import categorical
from rtsjax.policy import Policy
from rtsjax.viewer import Story

BATCH = 32  # Positions per pass of the network. An `Actor` takes one, which is slower.
OPTIONS = 3  # The likeliest launches kept for each planet.

Json = dict[str, Any]
Rater = Callable[[Board, Any], dict[str, jax.Array]]  # Of a batch of positions and a memory.


def rater(policy: Policy, rules: Rules) -> Rater:
    env = bare(policy.make_env(policy.variant_of("orbitwars"), dataclasses.asdict(rules)))
    head = env.spec.heads[0]
    observe = jax.jit(env.observe)

    @jax.jit
    def forward(params: Any, view: Any, memory: Any) -> dict[str, jax.Array]:
        """The positions follow each other in one game, so their axis is the network's time."""
        noise = jax.numpy.zeros((*view.acts.shape, len(env.spec.heads)))
        output: Any = policy.network.apply({"params": params}, view, noise=noise, memory=memory)
        targets = {"candidates": view.candidates[:, 0]} if head.kind == "pointer" else {}
        return targets | {
            "win": jax.nn.sigmoid(output.win_logit) * view.seated[:, 0],
            "chances": categorical.chances(output.log_probs[head.name][:, 0], policy.temperature),
            "present": view.present[:, 0],
            "acts": view.acts[:, 0],
            "memory": output.memory,
        }

    def rate(boards: Board, memory: Any) -> dict[str, jax.Array]:
        view = observe(boards)
        if memory is None:  # An array from the start, so that one compilation serves.
            memory = policy.network.memory_for(view.seated.shape[1:])
        return forward(policy.params, view, memory)

    return rate


def add_to(story: Story, episode: Episode, rate: Rater) -> None:
    """Give each player its win estimates, and each frame the choices of the planets."""
    positions = [*_rated_positions(episode, rate)]
    if all(player.result for player in story.players):
        positions.pop()  # Nobody moves there, and no policy learns what it is worth.
    for frame, rated in zip(story.frames, positions, strict=False):
        frame["choices"] = _choices(rated)
    for seat, player in enumerate(story.players):
        player.win = [round(float(rated["win"][seat]), 3) for rated in positions]
        player.win = player.win[: player.eliminated_at]


def _rated_positions(episode: Episode, rate: Rater) -> Iterator[dict[str, np.ndarray]]:
    with jax.enable_x64(True):
        boards = [jax.device_get(game.boards) for game in resimulate(episode)]
    memory = None
    for batch in _batches(boards):
        padded = batch + batch[-1:] * (BATCH - len(batch))
        rated = jax.device_get(rate(jax.tree.map(lambda *x: np.concatenate(x), *padded), memory))
        memory = jax.tree.map(itemgetter(len(batch) - 1), rated.pop("memory"))
        for index in range(len(batch)):
            yield {key: np.nan_to_num(value[index]) for key, value in rated.items()}


def _batches(boards: list[Board]) -> Iterator[list[Board]]:
    """The table of fleets grows in a crowded game, and a batch has one size of it."""
    for _, group in itertools.groupby(boards, lambda board: board.fleets.until.shape):
        while batch := list(itertools.islice(group, BATCH)):
            yield batch


def _choices(rated: dict[str, np.ndarray]) -> list[Json]:
    """For each planet that can launch: its chance to hold, and its likeliest targets or angles."""
    ids = (np.cumsum(rated["present"]) - 1).tolist()  # Kaggle's id of each body.
    choices = []
    for body in np.flatnonzero(rated["acts"]):
        hold, *launches = rated["chances"][:, body].tolist()
        if "candidates" in rated:
            key, aims = "targets", [ids[target] for target in rated["candidates"][:, body]]
        else:
            step = math.tau / len(launches)
            key, aims = "angles", [round(k * step, 3) for k in range(len(launches))]
        ranked = sorted(zip(aims, launches, strict=True), key=lambda option: -option[1])
        best = [[aim, round(chance, 3)] for aim, chance in ranked[:OPTIONS] if chance >= 0.001]
        choices.append({"planet": ids[body], "hold": round(hold, 3), key: best})
    return choices
