"""Cached games as batches for the loss. A window is `algo.rollout` steps of one view."""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from rtsjax.base import scoring
from rtsjax.env import Observation, Spec, join_action, split_action
from rtsjax.goals import hindsight
from rtsjax.goals.wrapper import feature_count
from rtsjax.learn.config import Algo
from rtsjax.learn.targets import Batch

from .dataset import GRAIN, MASK, EpisodeIndex, library

if TYPE_CHECKING:
    import grain

Shapes = dict[str, tuple[tuple[int, ...], np.dtype]]


def imitated(game: EpisodeIndex, winners_only: bool) -> np.ndarray:
    """bool [V, Q]: the seats to learn from."""
    chosen = np.array(game.imitated) & ((game.points == 1) | (not winners_only))
    return chosen.reshape(len(game.spans), -1)


def largest(games: Sequence[EpisodeIndex], spec: Spec) -> Shapes:
    """The shape of each field that has room for all these games."""
    shapes: Shapes = {}
    for game in games:
        for name, kind, shape in game.fields:
            before = shapes[name][0] if name in shapes else shape
            shapes[name] = tuple(map(max, before, shape)), np.dtype(kind)
    for name in shapes.keys() & {MASK + head.name for head in spec.heads if head.kind == "cell"}:
        (*rows, _, slots), kind = shapes[name]
        shapes[name] = (*rows, math.prod(shapes["grid"][0][:2]), slots), kind
    return shapes


class SequenceLoader:
    """Only the windows of the batches in hand are in memory."""

    def __init__(
        self,
        games: list[EpisodeIndex],
        shapes: Shapes,
        spec: Spec,
        algo: Algo,
        winners_only: bool,
        goal_share: float = 0.0,
    ) -> None:
        if goal_share:
            (seats,), _ = shapes["seated"]
            shapes = shapes | {"goal": ((seats, feature_count(spec)), np.dtype(np.float32))}
        self._shapes = shapes
        self._goal_share = goal_share
        self._spec = spec
        self._algo = algo
        self._winners_only = winners_only
        self._episodes: list[tuple[EpisodeIndex, int]] = []
        for game in games:
            views = np.flatnonzero(imitated(game, winners_only).any(axis=1))
            self._episodes += [(game, view) for view in views.tolist()]
        spans = (game.spans[view] for game, view in self._episodes)
        self._first_windows = np.cumsum([0, *(len(range(a, b, algo.rollout)) for a, b in spans)])

    def __len__(self) -> int:
        return int(self._first_windows[-1])

    def batches(self, seed: int, *, repeat: bool) -> "grain.MapDataset[Batch]":
        """Batches [algo.rollout, algo.games]. Every epoch has an order of its own."""
        order = library(GRAIN).MapDataset.range(len(self)).shuffle(seed)
        epochs = 2**50 // len(self) if repeat else 1  # Grain overflows on endless batches of one.
        return order.repeat(epochs).batch(self._algo.games, batch_fn=self.batch)

    def stream(self, seed: int, first: int) -> "grain.DatasetIterator[Batch]":
        """Endless batches from the number `first` on. A thread reads one ahead, until `close`."""
        options = library(GRAIN).ReadOptions(1, prefetch_buffer_size=1)
        return iter(self.batches(seed, repeat=True)[first:].to_iter_dataset(options))

    def batch(self, numbers: Sequence[int]) -> Batch:
        """What these windows do not fill is not `valid`."""
        lead = self._algo.rollout, self._algo.games
        rewards = self._spec.rewards
        parts: Any = {
            name: np.zeros((*lead, 1, *shape), kind) for name, (shape, kind) in self._shapes.items()
        }
        seats = parts["valid"].shape[-1]
        wins = np.zeros((*lead, seats), np.float32)
        returns = np.zeros((*lead, seats, len(rewards)), np.float32)
        for column, number in enumerate(numbers):
            rows, future, points = self._read(int(number))
            for name, part in rows.items():
                parts[name][(slice(len(part)), column, 0, *map(slice, part.shape[1:]))] = part
            returns[: len(future), column, : len(points)] = future
            wins[:, column, : len(points)] = points
        action = parts.pop("action")
        valid = parts.pop("valid")[:, :, 0]
        masks = {name[len(MASK) :]: parts.pop(name) for name in [*parts] if name.startswith(MASK)}
        unknown: Any = None  # A demonstration has no log-probability and no advantage.
        return Batch(
            observation=Observation(masks=masks, **parts),
            action=action,
            log_prob=unknown,
            valid=valid,
            advantage=unknown,
            value_target=returns.sum(axis=-1),  # type: ignore[arg-type]
            win_target=wins,  # type: ignore[arg-type]
            teacher=None,
            component_targets={name: returns[..., k] for k, name in enumerate(rewards)},  # type: ignore[misc]
        )

    def _read(self, number: int) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
        """A window's fields, its returns [steps, Q, rewards], and its seats' points."""
        algo = self._algo
        episode = np.searchsorted(self._first_windows, number, "right") - 1
        game, view = self._episodes[episode]
        first, end = game.spans[view]
        start = first + int(number - self._first_windows[episode]) * algo.rollout
        records, rewards = game.read(view, start, min(start + algo.rollout, end))
        rows = {name: records[name] for name, _, _ in game.fields}
        owner = rows["owner"][:, : rows["acts"].shape[-1]]
        rows["acts"] = rows["acts"] & imitated(game, self._winners_only)[view][owner]
        self._widen(rows)
        if game.builds and np.random.default_rng(number).random() < self._goal_share:
            seats = rows["seated"].shape[-1]
            rows["goal"] = self._goals(game.builds[view * seats :][:seats], start)[: len(records)]
        points = game.points.reshape(len(game.spans), -1)[view]
        elapsed = rewards[: end - start, :, -1].T
        rewards = rewards[: end - start, :, :-1]
        if algo.reward == "win":
            rewards = np.zeros_like(rewards)
            rewards[-1, :, 0] = scoring.signed(points)
        clock = elapsed.cumsum(axis=-1) - elapsed
        discounts = np.triu(algo.gamma ** abs(clock[:, None] - clock[:, : len(records), None]))
        return rows, np.einsum("qst,tqr->sqr", discounts, rewards), points

    def _goals(self, builds: list[Any], start: int) -> np.ndarray:
        """[algo.rollout, Q, features], given each seat's builds. With none, its goal is blank."""
        steps = start + np.arange(self._algo.rollout)
        shown = np.zeros((len(steps), *self._shapes["goal"][0]), np.float32)
        for seat, own in enumerate(builds):
            if own:
                shown[:, seat] = hindsight.features(self._spec, own, steps)
        return shown

    def _widen(self, rows: dict[str, np.ndarray]) -> None:
        """Padding moves the columns that come after a subset, and renumbers the grid's cells."""
        view: Any = SimpleNamespace(**rows)
        parts = split_action(self._spec.heads, view, rows["action"])
        for head in self._spec.heads:
            own = parts[head.name]
            if head.kind == "subset":
                spare = self._shapes["candidates"][0][0] - own.shape[1]
                parts[head.name] = np.pad(own, ((0, 0), (0, spare), (0, 0)))
            elif head.kind == "cell":
                height, width = view.grid.shape[1:3]
                wide = self._shapes["grid"][0][1]
                parts[head.name] = own + own // width * (wide - width)
                if (mask := rows.get(MASK + head.name)) is not None:
                    padded = np.zeros((*mask.shape[:-2], height, wide, mask.shape[-1]), bool)
                    padded[..., :width, :] = mask.reshape(*mask.shape[:-2], height, width, -1)
                    rows[MASK + head.name] = padded.reshape(*mask.shape[:-2], height * wide, -1)
        rows["action"] = join_action(self._spec.heads, parts)
