"""Behaviour cloning: the learner's gradient steps, on cached games instead of rollouts."""

import dataclasses
import json
import logging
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
from rtsjax.goals.config import Goals
from rtsjax.goals.wrapper import blank_goal, with_goals
from rtsjax.learn import losses, sgd
from rtsjax.learn.metrics import Metrics
from rtsjax.learn.targets import Batch
from rtsjax.nets.network import Network
from rtsjax.runtime import devices
from rtsjax.runtime.devices import AXIS, REPLICATED, TIME_BATCH
from rtsjax.store.checkpoints import Items
from rtsjax.training.loop import Loop, Row
from rtsjax.training.warm_start import FIRST_ONLY, initial_opt_state, initial_params

from .collection import DemoCollector
from .config import Imitate
from .dataset import GRAIN, RECORDS, EpisodeIndex, digest, library
from .loader import SequenceLoader, imitated, largest

USUAL_STEPS = 1_000_000
FORMAT_VERSION = 1  # Of data.json.


class BCTrainer(Loop):
    # A checkpoint names its games, so `data` may be any name for the same ones.
    MUTABLE_ON_RESUME = (*FIRST_ONLY, "data", "cache", "workers", "held_out.every_updates")
    config: Imitate

    def __init__(self, config: Imitate, env: Env) -> None:
        for name in (RECORDS, GRAIN):  # A missing one is reported before any work.
            library(name)
        algo = config.algo
        self.spec = spec = env.spec
        for name in algo.cloning:
            check_choice("each of algo.cloning", name, [head.name for head in spec.heads])
        if config.goal_share and not spec.builds:
            raise UserError(f"{spec.game} reports no builds, so it has no goals. Set goal_share=0.")
        occupancy = env.occupancy()
        self.network = Network(config.model, algo.precision, spec.heads, spec.rewards, occupancy)
        layout = algo.split(self.network.recurrent)
        mesh = devices.mesh(config.devices, algo.games // layout.group)
        algo.check_devices(layout, mesh.size)
        super().__init__(config, mesh, algo.games * algo.rollout, usual_steps=USUAL_STEPS)
        self.collector = DemoCollector(config, env)
        goals = [blank_goal(spec)] if config.goal_share else []  # For the layer that reads them.
        params = initial_params(config, with_goals(env, goals, Goals()), self.network)
        state = {"params": params, "optimizer": sgd.init_opt_state(algo, params)}
        self.initial = jax.device_put(state, devices.shardings(mesh, REPLICATED))
        if (opt_state := initial_opt_state(config, self.initial["optimizer"])) is not None:
            self.initial["optimizer"] = opt_state
        self.best: Row = {}  # The held-out figures of the best checkpoint.
        self._stream: Any = None
        inputs = REPLICATED, TIME_BATCH, REPLICATED, REPLICATED
        self._learn = devices.jit_shard_map(self._sgd_epochs, mesh, inputs, outputs=REPLICATED)
        self._score = devices.jit_shard_map(self._loss_sums, mesh, inputs[:2], outputs=REPLICATED)

    def prepare(self) -> None:
        config = self.config
        folder = Path(config.cache).expanduser() if config.cache else self.folder / "cache"
        data = f"data={','.join(config.data)}"
        if not (found := self.collector.collect(folder)):
            raise UserError(f"{data} does not hold a game that can be read.")
        found = [_without_brief_players(game, config.min_moves) for game in found]
        if not any(any(game.imitated) for game in found):
            raise UserError(f"No player in {data} made {config.min_moves} moves. Lower min_moves.")
        if not (games := [game for game in found if imitated(game, config.winners_only).any()]):
            raise UserError(f"{data} does not hold a winner to imitate. Leave out winners_only.")
        if config.goal_share and (older := sum(game.builds is None for game in games)):
            note = "%d games were cached without their builds, and are shown no goal."
            logging.getLogger("rtsjax").warning(note, older)
        self._hold_out(games)

    def _hold_out(self, games: list[EpisodeIndex]) -> None:
        """Shuffle the games, and split them into `held_out` and `training`."""
        config = self.config
        self.games = sorted(games, key=lambda game: digest([config.seed, game.key]))
        share = config.held_out.share
        count = min(max(round(share * len(games)), int(share > 0)), len(games) - 1)
        self._held_out_games = count
        shapes = largest(self.games, self.spec)
        self.held_out, self.training = (
            SequenceLoader(
                part,
                shapes,
                self.spec,
                algo=config.algo,
                winners_only=config.winners_only,
                goal_share=config.goal_share,
            )
            for part in (self.games[:count], self.games[count:])
        )

    def start(self, state: Items | None = None) -> Items:
        self._describe_data()
        state = state or self.initial
        blank = self.training.batch([])
        self._learn = self._learn.lower(state, blank, np.uint32(0), np.float32(0)).compile()
        if len(self.held_out):
            self._score = self._score.lower(state["params"], blank).compile()
        self._stream = self.training.stream(self.config.seed, self.progress.update)
        return state

    def update(self, state: Items) -> tuple[Items, Row]:
        batch = next(self._stream)
        update = np.uint32(self.progress.update)
        state, metrics = self._learn(state, batch, update, np.float32(self.position()))
        row = {name: value.item() for name, value in jax.device_get(metrics).items()}
        return state, _with_accuracy(row, "training_accuracy")

    def after_update(self, state: Items, row: Row) -> float | None:
        held_out = self.config.held_out
        if not (self.due(held_out.every_updates) and len(self.held_out)):
            return None
        batches = self.held_out.batches(0, repeat=False)
        numbers = range(min(len(batches), held_out.batches))
        parts = [jax.device_get(self._score(state["params"], batches[each])) for each in numbers]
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

    def checkpoint_items(self, state: Items) -> tuple[Items, dict[str, Any]]:
        meta = policy.describe(self.spec, dataclasses.asdict(self.config))
        return state, meta | {"games": [game.key for game in self.games], "best": self.best}

    def restore_targets(self, meta: dict[str, Any]) -> Items:
        run = self.config.run_dir
        policy.from_meta(run, meta, None).check_fits(self.spec)
        own = set(meta["games"])
        if own - {game.key for game in self.games}:
            raise UserError(
                f"{run} began with games that `data` no longer holds: see its data.json. "
                "Restore them, or choose another run_dir with this one as init."
            )
        if new := len(self.games) - len(own):
            note = "%s goes on without %d new games. To use them, start a run with it as init."
            logging.getLogger("rtsjax").warning(note, run, new)
            self._hold_out([game for game in self.games if game.key in own])
        self.best = meta["best"]
        return self.initial

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()

    def _describe_data(self) -> None:
        """Print the counts, and write data.json and goals.json."""
        rows: list[Row] = []
        entries: dict[str, Any] = {}
        for number, game in enumerate(self.games):
            players = np.flatnonzero(imitated(game, self.config.winners_only))
            held_out = number < self._held_out_games
            row = {"source": game.source, "held_out": held_out, "steps": game.steps}
            for key in ("moves", "inexpressible"):
                row[key] = sum(getattr(game, key)[player] for player in players)
            rows.append(row)
            winners = (p for p in players if game.points[p] == 1 and game.goals[p])
            entries |= {f"{game.key}/{p}": game.goals[p] for p in winners}
        totals = {key: sum(row[key] for row in rows) for key in ("steps", "moves", "inexpressible")}
        report = {"format_version": FORMAT_VERSION, **totals, "skipped": self.collector.skipped}
        write_atomically(self.folder / "data.json", json.dumps(report | {"games": rows}, indent=1))
        print(
            "{} games ({} held out) of {steps:,} steps. Of {moves:,} moves, the actions cannot "
            "express {inexpressible:,}.".format(len(rows), self._held_out_games, **totals)
        )
        if entries:
            strategies.write(self.folder / "goals.json", self.spec.game, entries)
        elif self.spec.builds:
            print("No winner built anything, so there is no goals.json.")

    def _sgd_epochs(
        self, state: Items, batch: Batch, update: jax.Array, progress: jax.Array
    ) -> tuple[Items, Metrics]:
        """Every sequence begins with a blank memory."""
        algo = self.config.algo
        params, opt_state = state["params"], state["optimizer"]
        key = jax.random.fold_in(jax.random.key(self.config.seed), update)
        memory = self.network.blank_memory(batch.observation)
        keys = devices.game_keys(key, batch.valid.shape[1])
        params, opt_state, metrics = sgd.sgd_epochs(
            self.network, algo, params, opt_state, batch, memory, keys=keys, progress=progress
        )
        return {"params": params, "optimizer": opt_state}, metrics

    def _loss_sums(self, params: Tree, batch: Batch) -> Metrics:
        """Sums over a batch, which is scored in parts as large as a training step's."""
        algo = self.config.algo

        def window(steps: Batch) -> Metrics:
            blank = self.network.blank_memory(steps.observation)
            memory = jax.tree.map(lambda leaf: leaf[0], blank)
            output = self.network.score(params, steps.observation, steps.action, memory)
            ones = losses.Counts(jnp.int32(1), jnp.int32(1))
            terms = losses.loss(algo, output, steps, ones, jnp.float32(1), self.spec.heads)[1]
            return terms | {"decisions": losses.count(steps).decisions}

        windows = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), batch)
        size = max(batch.valid.shape[1] // (algo.minibatches * algo.accumulation), 1)
        by_window = jax.lax.map(window, windows, batch_size=size)
        return jax.lax.psum(jax.tree.map(jnp.sum, by_window), AXIS)


def _without_brief_players(game: EpisodeIndex, min_moves: int) -> EpisodeIndex:
    chosen = np.array(game.imitated) & (np.array(game.moves) >= min_moves)
    return dataclasses.replace(game, imitated=chosen.tolist())


def _with_accuracy(row: Row, group: str) -> Row:
    """Turn the loss's `right/` and `asked/` into rates. A head that was never asked has none."""
    for name in [key.removeprefix("asked/") for key in row if key.startswith("asked/")]:
        right, asked = row.pop(f"right/{name}"), row.pop(f"asked/{name}")
        if asked:
            row[f"{group}/{name}"] = right / asked
    return row
