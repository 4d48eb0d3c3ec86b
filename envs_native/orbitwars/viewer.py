"""Replays as one HTML page that needs no network."""

import dataclasses
import itertools
import json
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib import resources
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from tqdm import tqdm

from rtsjax.nets import categorical

from .kaggle.episodes import Episode, read_episode, result
from .kaggle.verify import resimulate
from .rules import Board, Rules

if TYPE_CHECKING:
    from rtsjax.policy import Policy

BATCH = 32  # Positions per pass of the network.
OPTIONS = 3  # The likeliest launches kept for each planet.

Judge = Callable[[Board, Any], dict[str, jax.Array]]


def view_replays(paths: Sequence[Path], policy: "Policy | None" = None) -> str:
    """A page that plays the records back. A policy adds its opinion of every position."""

    @cache
    def judge(rules: Rules) -> Judge | None:
        return _judge(policy, rules) if policy else None

    blocks = []
    for path in tqdm(paths, unit="game", delay=2, leave=False, disable=None):
        episode = read_episode(path)
        frames = [_frame(seats[0]["observation"]) for seats in episode.steps]
        if opinions := judge(episode.rules):
            for frame, opinion in zip(frames, _opinions(episode, opinions), strict=True):
                frame |= opinion
        about = {
            "file": episode.path.name,
            "names": episode.names,
            "seed": "unknown" if episode.seed is None else str(episode.seed),
            "result": result(episode),
            "agent": str(policy) if policy else None,
        }
        blocks += [_block("about", about), _block("frames", frames)]
    page = resources.files(__package__).joinpath("viewer.html").read_text(encoding="utf-8")
    return page.replace("<!-- games -->", "\n".join(blocks))


def _block(kind: str, data: Any) -> str:
    # Without a "<", no name can end the element that it is stored in.
    text = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return f'<script type="application/json" class="{kind}">{text}</script>'


def _frame(seen: dict[str, Any]) -> dict[str, Any]:
    comets = seen.get("comet_planet_ids")
    frame = {
        key: [[round(x, 2) for x in row] for row in seen[key]] for key in ("planets", "fleets")
    }
    listed = comets if isinstance(comets, list) else []
    return frame | {"comets": [row[0] for row in seen["planets"] if row[0] in listed]}


def _judge(policy: "Policy", rules: Rules) -> Judge:
    env: Any = policy.make_env(policy.variant_of("orbitwars"), dataclasses.asdict(rules))
    head, observe = env.spec.heads[0], jax.jit(env.observe)

    @jax.jit
    def rate(params: Any, view: Any, memory: Any) -> dict[str, jax.Array]:
        """The positions follow each other in one game, so their axis is the network's time."""
        noise = jax.numpy.zeros((*view.acts.shape, len(env.spec.heads)))
        decision: Any = policy.network.apply({"params": params}, view, noise=noise, memory=memory)
        targets = {"candidates": view.candidates[:, 0]} if head.kind == "pointer" else {}
        return targets | {
            "win": jax.nn.sigmoid(decision.win_logit) * view.seated[:, 0],
            "chances": categorical.chances(decision.log_probs[head.name][:, 0], policy.temperature),
            "present": view.present[:, 0],
            "acts": view.acts[:, 0],
            "memory": decision.memory,
        }

    def judge(boards: Board, memory: Any) -> dict[str, jax.Array]:
        view = observe(boards)
        if memory is None:
            memory = policy.network.memory_for(view.seated.shape[1:])
        return rate(policy.params, view, memory)

    return judge


def _opinions(episode: Episode, judge: Judge) -> list[dict[str, Any]]:
    with jax.enable_x64(True):
        boards = [jax.device_get(game.boards) for game in resimulate(episode)]
    opinions, memory = [], None
    for batch in _batches(boards):
        padded = batch + batch[-1:] * (BATCH - len(batch))
        judged = jax.device_get(judge(jax.tree.map(lambda *x: np.concatenate(x), *padded), memory))
        memory = jax.tree.map(itemgetter(len(batch) - 1), judged.pop("memory"))
        for index in range(len(batch)):
            one = {key: np.nan_to_num(value[index]) for key, value in judged.items()}
            win = [round(chance, 3) for chance in one["win"][: len(episode.names)].tolist()]
            opinions.append({"win": win, "choices": _choices(one)})
    return opinions


def _batches(boards: list[Board]) -> Iterator[list[Board]]:
    """The table of fleets grows in a crowded game, and a batch has one size of it."""
    for _, group in itertools.groupby(boards, lambda board: board.fleets.until.shape):
        while batch := list(itertools.islice(group, BATCH)):
            yield batch


def _choices(judged: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    """For each planet that can launch: its chance to hold, and its likeliest targets or angles."""
    ids = (np.cumsum(judged["present"]) - 1).tolist()  # Kaggle's id of each body.
    choices = []
    for body in np.flatnonzero(judged["acts"]):
        hold, *launches = judged["chances"][:, body].tolist()
        if "candidates" in judged:
            key, aims = "targets", [ids[target] for target in judged["candidates"][:, body]]
        else:
            step = math.tau / len(launches)
            key, aims = "angles", [round(k * step, 3) for k in range(len(launches))]
        ranked = sorted(zip(aims, launches, strict=True), key=lambda option: -option[1])
        best = [[aim, round(chance, 3)] for aim, chance in ranked[:OPTIONS] if chance >= 0.001]
        choices.append({"planet": ids[body], "hold": round(hold, 3), key: best})
    return choices
