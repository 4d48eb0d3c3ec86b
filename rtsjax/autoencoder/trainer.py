"""Training the map autoencoder, and scoring it."""

import dataclasses
from collections import Counter
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rtsjax.base.errors import UserError
from rtsjax.env import Env, Spec, Tree
from rtsjax.learn.config import Algo
from rtsjax.learn.optimizer import optimizer
from rtsjax.runtime import devices
from rtsjax.store.autoencoders import describe
from rtsjax.tiles import BLOCK, FIRST, SLOTS
from rtsjax.training.loop import Loop, Row

from . import dataset, reconstruction
from .config import Pretrain
from .reconstruction import NETWORK, State, descend

SNAPSHOTS = "snapshots"  # In a run folder.
USUAL_STEPS = 5_000_000


class AutoencoderTrainer(Loop):
    MUTABLE_ON_RESUME = (*Loop.MUTABLE_ON_RESUME, "held_out.every_updates")
    config: Pretrain

    def __init__(self, config: Pretrain, env: Env) -> None:
        algo = config.algo
        mesh = devices.mesh(config.devices, algo.batch)
        if algo.batch % mesh.size:
            raise UserError(f"algo.batch must be a multiple of devices={mesh.size}.")
        if config.data is not None:
            dataset.listed(env, config.data)
        super().__init__(config, mesh, algo.batch * algo.gradient_steps, USUAL_STEPS)
        self.env, self.rates = env, dict[str, float]()
        self._shared = devices.shardings(mesh, devices.REPLICATED)
        self._descend = devices.jit_shard_map(
            lambda state, crops, fraction: descend(state, crops, fraction, algo.learning_rate),
            mesh,
            (devices.REPLICATED, devices.TIME_BATCH, devices.REPLICATED),
            devices.REPLICATED,
        )

    def prepare(self) -> None:
        with self.env:
            self.games = dataset.collect(self.config, self.env, self.folder / SNAPSHOTS)
        if len(self.games) < 2:
            raise UserError(
                f"data={self.config.data} must hold 2 readable games or more, so that one can be "
                f"held out. It has {len(self.games)}."
            )
        count = min(self.config.held_out.games, len(self.games) // 2)
        self.held_out, self.training = self.games[:count], self.games[count:]

    def start(self, state: State | None = None) -> State:
        config, games = self.config, self.training
        tiles = (dataset.read(path, self.env.spec).tiles for path in games)
        self.crops = reconstruction.Crops(tiles, config.pool // len(games), config.seed)
        state = state or self._fresh()
        crops = jax.ShapeDtypeStruct(self._batches, np.uint16)
        self._descend = self._descend.lower(state, crops, np.float32(0)).compile()
        return state

    def update(self, state: State) -> tuple[State, Row]:
        rng = np.random.default_rng([self.config.seed, self.progress.update])
        crops = self.crops.draw(self.steps_per_update, rng).reshape(self._batches)
        state, row = self._descend(state, crops, np.float32(self.position()))
        return state, {name: float(value) for name, value in row.items()}

    def after_update(self, state: State, row: Row) -> float | None:
        if self.fraction < 1 and self.progress.update % self.config.held_out.every_updates:
            return None
        spec = self.env.spec
        maps = score(jax.device_get(state.params), self.held_out, spec)
        self.rates = reconstruction.rates(sum(maps.values(), Counter()), spec.tile_structures)
        row |= self.rates
        self.save_now = True
        return self.rates.get("accuracy/border")

    def status(self, row: Row) -> list[str]:
        border = self.rates.get("accuracy/border")
        return [] if border is None else [f"{border:.2%} of border tiles"]

    def checkpoint_items(self, state: State) -> tuple[dict[str, Tree], dict[str, Any]]:
        meta = describe(self.env.spec) | {"config": dataclasses.asdict(self.config)}
        meta |= {"held_out": [path.name for path in self.held_out], "rates": self.rates}
        return state._asdict(), meta

    def restore_targets(self, meta: dict[str, Any]) -> dict[str, Tree]:
        if meta["held_out"] != [path.name for path in self.held_out]:
            raise UserError(
                f"The files in data={self.config.data} have changed, so other games would be held "
                f"out than in {self.config.run_dir} so far. Restore them, or change run_dir."
            )
        self.rates = meta["rates"]
        return self._fresh()._asdict()

    def resume(self, items: dict[str, Tree]) -> State:
        return State(**items)

    @property
    def _batches(self) -> tuple[int, ...]:
        return self.config.algo.gradient_steps, self.config.algo.batch, BLOCK, BLOCK

    def _fresh(self) -> State:
        params = NETWORK.initial_params(self.config.seed)
        return jax.device_put(State(params, optimizer(Algo()).init(params)), self._shared)


def score(params: Tree, games: list[Path], spec: Spec) -> dict[str, Counter]:
    """The counts of `reconstruction.tally` over every whole snapshot, by map."""
    maps: dict[str, Counter] = {}
    for path in games:
        name, tiles = dataset.read(path, spec)
        players = np.count_nonzero(np.bincount(tiles.ravel() % SLOTS)[FIRST:])
        counts = maps.setdefault(name, Counter())
        counts.update(games=1, players=int(players), snapshots=len(tiles))
        counts.update(reconstruction.measure(params, tiles))
    return maps
