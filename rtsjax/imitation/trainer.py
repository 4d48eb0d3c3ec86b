"""Behaviour cloning: the learner's gradient steps, on cached games instead of rollouts."""

import dataclasses
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rtsjax import policy
from rtsjax.base.errors import UserError, check_choice
from rtsjax.base.outputs import write_atomically
from rtsjax.env import Env, Tree
from rtsjax.goals import strategies
from rtsjax.learn import losses, sgd
from rtsjax.learn.sgd import Metrics
from rtsjax.learn.targets import Batch
from rtsjax.nets.network import Network
from rtsjax.runtime import devices
from rtsjax.runtime.devices import AXIS, REPLICATED, TIME_BATCH
from rtsjax.training import warm_start
from rtsjax.training.loop import Loop, Row

from .collection import DemoCollector
from .config import Imitate
from .dataset import EpisodeIndex, check_libraries, digest
from .loader import SequenceLoader, imitated, largest

State = dict[str, Tree]  # The items `params` and `optimizer`.
USUAL_STEPS = 1_000_000
FORMAT_VERSION = 1  # Of data.json.


class BCTrainer(Loop):
    # A checkpoint names its games, so `data` may be any name for the same ones.
    MUTABLE_ON_RESUME = (
        *Loop.MUTABLE_ON_RESUME,
        *warm_start.FIRST_ONLY,
        "data",
        "cache",
        "workers",
        "held_out.every_updates",
    )
    config: Imitate

    def __init__(self, config: Imitate, env: Env) -> None:
        check_libraries()
        algo, self.spec = config.algo, env.spec
        for name in algo.cloning:
            check_choice("each of algo.cloning", name, [head.name for head in env.spec.heads])
        self.network = Network(
            config.model, algo.precision, env.spec.heads, env.spec.rewards, env.occupancy()
        )
        split = algo.split(self.network.recurrent)
        mesh = devices.mesh(config.devices, algo.games // split.group)
        algo.check_devices(split, mesh.size)
        super().__init__(config, mesh, algo.games * algo.rollout, USUAL_STEPS)
        self.sources = DemoCollector(config, env)
        params = warm_start.initial_params(config, env, self.network)
        self.initial = {"params": params, "optimizer": sgd.init_opt_state(algo, params)}
        if (
            moments := warm_start.initial_opt_state(config, self._shapes()["optimizer"])
        ) is not None:
            self.initial["optimizer"] = moments
        self.best: Row = {}  # The held-out figures of the best checkpoint.
        self._stream: Any = None
        self._learn = devices.jit_shard_map(
            self._improve, mesh, (REPLICATED, TIME_BATCH, REPLICATED, REPLICATED), REPLICATED
        )
        self._score = devices.jit_shard_map(
            self._assess, mesh, (REPLICATED, TIME_BATCH), REPLICATED
        )

    def prepare(self) -> None:
        config = self.config
        folder = Path(config.cache).expanduser() if config.cache else self.folder / "cache"
        found = self.sources.collect(folder)
        games = [game for game in found if imitated(game, config.winners_only).any()]
        if not games:
            why = (
                "a winner to imitate. Leave out winners_only"
                if found
                else "a game that can be read"
            )
            raise UserError(f"data={','.join(config.data)} does not hold {why}.")
        self._split(games)

    def _split(self, games: list[EpisodeIndex]) -> None:
        config = self.config
        games.sort(key=lambda game: digest([config.seed, game.key]))
        share = config.held_out.share
        apart = min(max(round(share * len(games)), int(share > 0)), len(games) - 1)
        terms = largest(games, self.spec), self.spec, config.algo, config.winners_only
        self.held_out, self.training = (
            SequenceLoader(games[:apart], *terms),
            SequenceLoader(games[apart:], *terms),
        )
        self.games, self._apart = games, apart

    def start(self, state: State | None = None) -> State:
        self._describe_data()
        state = jax.device_put(state or self.initial, devices.shardings(self.mesh, REPLICATED))
        blank = self.training.batch([])
        self._learn = self._learn.lower(state, blank, np.uint32(0), np.float32(0)).compile()
        if len(self.held_out):
            self._score = self._score.lower(state["params"], blank).compile()
        self._stream = self.training.stream(self.config.seed, self.progress.update)
        return state

    def update(self, state: State) -> tuple[State, Row]:
        inputs = next(self._stream), np.uint32(self.progress.update), np.float32(self.position())
        state, metrics = self._learn(state, *inputs)
        row = {name: value.item() for name, value in jax.device_get(metrics).items()}
        return state, _with_accuracy(row, "training_accuracy")

    def after_update(self, state: State, row: Row) -> float | None:
        held_out = self.config.held_out
        due = self.fraction >= 1 or self.progress.update % held_out.every_updates == 0
        if not (due and len(self.held_out)):
            return None
        batches = self.held_out.batches(0, repeat=False)
        parts = [
            jax.device_get(self._score(state["params"], batches[number]))
            for number in range(min(len(batches), held_out.batches))
        ]
        sums = {name: sum(float(part[name]) for part in parts) for name in parts[0]}
        sums = _with_accuracy(sums, "accuracy")
        figures = {name: value for name, value in sums.items() if name.startswith("accuracy/")}
        figures["loss/held_out"] = loss = sums["loss/cloning"] / max(sums["decisions"], 1)
        row |= figures
        if not self.best or loss < self.best["loss/held_out"]:
            self.best = figures | {"update": self.progress.update}
            self.save_now = True
        return -loss

    def status(self, row: Row) -> list[str]:
        best = [f"best held out {self.best['loss/held_out']:.3f}"] if self.best else []
        return [f"loss {row['loss/cloning']:.3f}", *best]

    def checkpoint_items(self, state: State) -> tuple[dict[str, Tree], dict[str, Any]]:
        meta = policy.describe(self.spec, dataclasses.asdict(self.config))
        return state, meta | {"games": [game.key for game in self.games], "best": self.best}

    def restore_targets(self, meta: dict[str, Any]) -> dict[str, Tree]:
        policy.from_meta(self.config.run_dir, meta, None).check_fits(self.spec)
        run, own = self.config.run_dir, set(meta["games"])
        if own - {game.key for game in self.games}:
            raise UserError(
                f"{run} began with games that `data` no longer holds: see its data.json. "
                "Restore them, or choose another run_dir with this one as init."
            )
        if new := len(self.games) - len(own):
            note = "%s goes on without %d new games. To use them, start a run with it as init."
            logging.getLogger("rtsjax").warning(note, run, new)
            self._split([game for game in self.games if game.key in own])
        self.best = meta["best"]
        return self._shapes()

    def resume(self, items: dict[str, Tree]) -> State:
        return items

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()

    def _shapes(self) -> dict[str, Tree]:
        shared = devices.shardings(self.mesh, REPLICATED)
        return jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=shared), self.initial
        )

    def _describe_data(self) -> None:
        """Print the counts, and write data.json and goals.json."""
        rows: list[Row] = []
        entries: dict[str, Any] = {}
        for number, game in enumerate(self.games):
            players = np.flatnonzero(imitated(game, self.config.winners_only))
            row = {"source": game.source, "held_out": number < self._apart, "steps": game.steps}
            rows.append(row | _counts(game, players.tolist()))
            winners = (p for p in players if game.points[p] == 1 and game.goals[p])
            entries |= {f"{game.key}/{p}": game.goals[p] for p in winners}
        totals = {key: sum(row[key] for row in rows) for key in ("steps", "moves", "inexpressible")}
        report = {"format_version": FORMAT_VERSION, **totals, "skipped": self.sources.skipped}
        write_atomically(self.folder / "data.json", json.dumps(report | {"games": rows}, indent=1))
        print(
            "{} games ({} held out) of {steps:,} steps. Of {moves:,} moves, the actions cannot "
            "express {inexpressible:,}.".format(len(rows), self._apart, **totals)
        )
        if entries:
            strategies.write(self.folder / "goals.json", self.spec.game, entries)
        elif self.spec.builds:
            print("No winner built anything, so there is no goals.json.")

    def _memory(self, batch: Batch) -> jax.Array | None:
        """Every sequence begins with none."""
        return self.network.blank_memory(batch.observation)

    def _improve(
        self, state: State, batch: Batch, update: jax.Array, fraction: jax.Array
    ) -> tuple[State, Metrics]:
        algo, key = self.config.algo, jax.random.fold_in(jax.random.key(self.config.seed), update)
        keys = devices.game_keys(key, batch.valid.shape[1])
        inputs = state["params"], state["optimizer"], batch, self._memory(batch), keys, fraction
        params, moments, metrics = sgd.sgd_epochs(self.network, algo, *inputs)
        return {"params": params, "optimizer": moments}, metrics

    def _assess(self, params: Tree, batch: Batch) -> Metrics:
        """Sums over a batch, which is scored in parts as large as a training step's."""
        algo, games = self.config.algo, batch.valid.shape[1]

        def window(steps: Batch) -> Metrics:
            memory = jax.tree.map(lambda leaf: leaf[0], self._memory(steps))
            decision = self.network.score(params, steps.observation, steps.action, memory)
            ones = losses.Counts(jnp.int32(1), jnp.int32(1))
            terms = losses.loss(algo, decision, steps, ones, jnp.float32(1), self.spec.heads)[1]
            return terms | {"decisions": losses.count(steps).decisions}

        windows = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), batch)
        size = max(games // (algo.minibatches * algo.accumulation), 1)
        return jax.lax.psum(
            jax.tree.map(jnp.sum, jax.lax.map(window, windows, batch_size=size)), AXIS
        )


def _counts(game: EpisodeIndex, players: Sequence[int]) -> dict[str, Any]:
    return {key: sum(getattr(game, key)[p] for p in players) for key in ("moves", "inexpressible")}


def _with_accuracy(row: Row, group: str) -> Row:
    """Turn the loss's `right/` and `asked/` into rates. A head that was never asked has none."""
    for name in [key.removeprefix("asked/") for key in row if key.startswith("asked/")]:
        right, asked = row.pop(f"right/{name}"), row.pop(f"asked/{name}")
        if asked:
            row[f"{group}/{name}"] = right / asked
    return row
