"""Training the map autoencoder."""

import dataclasses
from collections import Counter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from rtsjax.base.errors import UserError
from rtsjax.env import Env, Tree
from rtsjax.learn.config import Algo
from rtsjax.learn.optimizer import optimizer, scheduled
from rtsjax.nets.autoencoder import Blocks, separate
from rtsjax.runtime import devices
from rtsjax.runtime.devices import AXIS, REPLICATED, TIME_BATCH
from rtsjax.store.checkpoints import Items
from rtsjax.tiles import BLOCK
from rtsjax.training.loop import Loop, Row
from rtsjax.training.warm_start import describe_autoencoder

from . import dataset, scoring
from .config import Pretrain
from .scoring import NETWORK

SNAPSHOTS = "snapshots"  # In a run folder.
USUAL_STEPS = 5_000_000
CODE_WEIGHT = 20.0


class AutoencoderTrainer(Loop):
    MUTABLE_ON_RESUME = ("held_out.every_updates",)
    config: Pretrain

    def __init__(self, config: Pretrain, env: Env) -> None:
        algo = config.algo
        mesh = devices.mesh(config.devices, algo.batch)
        if algo.batch % mesh.size:
            raise UserError(f"algo.batch must be a multiple of devices={mesh.size}.")
        if config.data is not None:
            dataset.data_files(env, config.data)
        super().__init__(config, mesh, algo.batch * algo.gradient_steps, usual_steps=USUAL_STEPS)
        self.env = env
        self.rates: dict[str, float] = {}  # The latest on the held-out games.
        self._crops_shape = algo.gradient_steps, algo.batch, BLOCK, BLOCK
        inputs = REPLICATED, TIME_BATCH, REPLICATED
        self._learn = devices.jit_shard_map(self._sgd_steps, mesh, inputs, outputs=REPLICATED)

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

    def start(self, state: Items | None = None) -> Items:
        config = self.config
        tiles = (dataset.read(path, self.env.spec).tiles for path in self.training)
        self.crops = dataset.Crops(tiles, config.pool // len(self.training), config.seed)
        state = state or self._fresh()
        crops = jax.ShapeDtypeStruct(self._crops_shape, np.uint16)
        self._learn = self._learn.lower(state, crops, np.float32(0)).compile()
        return state

    def update(self, state: Items) -> tuple[Items, Row]:
        rng = np.random.default_rng([self.config.seed, self.progress.update])
        crops = self.crops.draw(self.steps_per_update, rng).reshape(self._crops_shape)
        state, row = self._learn(state, crops, np.float32(self.position()))
        return state, {name: float(value) for name, value in row.items()}

    def after_update(self, state: Items, row: Row) -> float | None:
        if not self.due(self.config.held_out.every_updates):
            return None
        spec = self.env.spec
        maps = scoring.tally_games(jax.device_get(state["params"]), self.held_out, spec)
        self.rates = scoring.rates(sum(maps.values(), Counter()), spec.tile_structures)
        row |= self.rates
        self.save_now = True
        return self.rates.get("accuracy/border")

    def status(self, row: Row) -> list[str]:
        border = self.rates.get("accuracy/border")
        return [] if border is None else [f"{border:.2%} of border tiles"]

    def checkpoint_items(self, state: Items) -> tuple[Items, dict[str, Any]]:
        meta = describe_autoencoder(self.env.spec) | {"config": dataclasses.asdict(self.config)}
        meta |= {"held_out": [path.name for path in self.held_out], "rates": self.rates}
        return state, meta

    def restore_targets(self, meta: dict[str, Any]) -> Items:
        if meta["held_out"] != [path.name for path in self.held_out]:
            raise UserError(
                f"The files in data={self.config.data} have changed, so other games would be held "
                f"out than in {self.config.run_dir} so far. Restore them, or change run_dir."
            )
        self.rates = meta["rates"]
        return self._fresh()

    def _fresh(self) -> Items:
        params = NETWORK.initial_params(self.config.seed)
        state = {"params": params, "optimizer": optimizer(Algo()).init(params)}
        return jax.device_put(state, devices.shardings(self.mesh, REPLICATED))

    def _sgd_steps(self, state: Items, crops: jax.Array, progress: jax.Array) -> tuple[Items, Row]:
        """A gradient step for each row of `crops`, on one device's share of them."""
        learning_rate = scheduled(self.config.algo.learning_rate, progress)
        adam = optimizer(Algo(), learning_rate)

        def sgd_step(state: Items, tiles: jax.Array) -> tuple[Items, Row]:
            params = state["params"]
            local = jax.value_and_grad(reconstruction_loss, has_aux=True)(params, tiles)
            (loss, terms), grads = jax.lax.pmean(local, AXIS)
            updates, opt_state = adam.update(grads, state["optimizer"], params)
            state = {"params": optax.apply_updates(params, updates), "optimizer": opt_state}
            return state, terms | {"loss": loss}

        state, steps = jax.lax.scan(sgd_step, state, crops)
        row = {name: values.mean() for name, values in steps.items()}
        row |= {"learning_rate": learning_rate, "param_norm": optax.tree.norm(state["params"])}
        return state, row


def reconstruction_loss(params: Tree, tiles: jax.Array) -> tuple[jax.Array, dict[str, jax.Array]]:
    """The mean over the blocks, and its terms. Water and absent owners' codes cost nothing."""
    decoded: Blocks = NETWORK.apply({"params": params}, tiles)  # type: ignore[assignment]
    masks, codes, structure = separate(tiles)
    errors = jnp.square(decoded.codes - codes).sum(axis=-1)
    terms = {
        "masks": -(masks * jax.nn.log_softmax(decoded.masks, axis=-2)).sum(axis=(-2, -1)),
        "codes": CODE_WEIGHT * (masks.any(axis=-1) * errors).sum(axis=-1),
        "structures": -(structure * jax.nn.log_softmax(decoded.structure)).sum(axis=-1),
    }
    means = {f"loss/{name}": term.mean() for name, term in terms.items()}
    return sum(means.values()), means  # type: ignore[return-value]
