"""One update, from rollout to new weights, as a single program over all devices."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jax.sharding import Mesh

from rtsjax import devices
from rtsjax.devices import AXIS, BY_GAME, SHARED
from rtsjax.env import Env, Tree, training_settings
from rtsjax.nets.network import Network

from . import losses, rollout
from .config import Algo
from .optimizer import optimizer, scheduled
from .rollout import Batch, Games

Metrics = dict[str, jax.Array]


class State(NamedTuple):
    """Nothing here belongs to one device, so a run can resume on any number of them."""

    params: Tree
    last_best: Tree
    opt_state: Tree
    key: jax.Array
    games: Games


LAYOUT = State(SHARED, SHARED, SHARED, SHARED, BY_GAME)  # type: ignore[arg-type]


class Learner:
    """`init(key, levels)` gives a state, and `update(state, levels, progress)` consumes one."""

    def __init__(self, env: Env, network: Network, algo: Algo, mesh: Mesh) -> None:
        algo.check_split(mesh.size)
        self.env, self.network, self.algo = env, network, algo
        self._games = algo.games // mesh.size
        self.init = devices.spread(self._init, mesh, (SHARED, SHARED), LAYOUT)
        self.update = devices.spread(
            self._update, mesh, (LAYOUT, SHARED, SHARED), (LAYOUT, SHARED), donate=0
        )

    def _init(self, key: jax.Array, levels: Tree) -> State:
        key, game_key, network_key = jax.random.split(key, 3)
        keys = devices.game_keys(game_key, self._games)
        state, observation = self.env.reset(keys, training_settings(levels, self._games))
        params = self.network.initial_params(network_key, observation)
        games = Games(state, observation, age=jnp.zeros(self._games, jnp.int32))
        return State(params, params, optimizer(self.algo).init(params), key, games)

    def _update(self, state: State, levels: Tree, progress: jax.Array) -> tuple[State, Metrics]:
        env, network, algo = self.env, self.network, self.algo
        key, play_key, order_key = jax.random.split(state.key, 3)
        settings = training_settings(levels, self._games)
        games, steps = rollout.play(
            env, network, algo, state.params, state.last_best, state.games, settings, play_key
        )
        last = network.score(state.params, games.observation, steps.decision.action[-1] * 0)
        batch = rollout.prepare(algo, steps, last)
        params, opt_state, metrics = improve(
            network, algo, state.params, state.opt_state, batch, order_key, progress
        )
        metrics |= rollout.summarise(env.spec, steps)
        return State(params, state.last_best, opt_state, key, games), metrics


def improve(
    network: Network,
    algo: Algo,
    params: Tree,
    opt_state: Tree,
    batch: Batch,
    key: jax.Array,
    progress: jax.Array,
) -> tuple[Tree, Tree, Metrics]:
    """The epochs of one update, on this device's games."""
    games, rate = batch.valid.shape[1], scheduled(algo.learning_rate, progress)

    # Each game shuffles its own steps, so minibatches are the same on any number of devices.
    def shuffle(key: jax.Array) -> jax.Array:
        order = jax.random.uniform(key, (algo.epochs, algo.rollout), jnp.float32).argsort()
        return order.reshape(algo.epochs * algo.minibatches, -1)

    times = jax.vmap(shuffle, out_axes=2)(devices.game_keys(key, games))
    rows = (times * games + jnp.arange(games)).reshape(len(times), algo.accumulation, -1)
    flat = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), batch)

    def descend(carry: tuple) -> tuple:
        done, _, params, opt_state, sums = carry
        grads, metrics = gradient(network, algo, params, flat, rows[done], progress)
        updates, stepped = optimizer(algo, rate).update(grads, opt_state, params)
        new = optax.apply_updates(params, updates), stepped
        stop = jnp.bool_(False)
        if algo.target_kl is not None:
            stop = (done > 0) & (metrics["kl"] > algo.target_kl)
            new = optax.tree.where(stop, (params, opt_state), new)
        return done + 1, stop, *new, jax.tree.map(jnp.add, sums, metrics)

    def gradient_metrics() -> Metrics:
        return gradient(network, algo, params, flat, rows[0], progress)[1]

    zeros = optax.tree.zeros_like(jax.eval_shape(gradient_metrics))
    done, stop, params, opt_state, sums = lax.while_loop(
        lambda carry: (carry[0] < len(rows)) & ~carry[1],
        descend,
        (jnp.int32(0), jnp.bool_(False), params, opt_state, zeros),
    )
    metrics = {name: total / done for name, total in sums.items()}
    metrics |= {"gradient_steps": done - stop, "learning_rate": rate}
    return params, opt_state, metrics | {"param_norm": optax.tree.norm(params)}


def gradient(
    network: Network, algo: Algo, params: Tree, flat: Batch, rows: jax.Array, progress: jax.Array
) -> tuple[Tree, Metrics]:
    """Of the loss over `rows` [parts, steps] of `flat`, and those of the other devices."""
    counts = jax.tree.map(lambda count: count[rows].sum(), jax.vmap(losses.count)(flat))
    counts = lax.psum(counts, AXIS)

    @jax.jit  # Traced once, for its shape and for the loop.
    def part(rows: jax.Array) -> tuple[Tree, Metrics]:
        batch = jax.tree.map(lambda leaf: leaf.at[rows].get(mode="promise_in_bounds"), flat)

        def loss(params: Tree) -> tuple[jax.Array, Metrics]:
            decision = network.score(params, batch.observation, batch.action)
            return losses.loss(algo, decision, batch, counts, progress)

        return jax.grad(loss, has_aux=True)(params)

    zeros = optax.tree.zeros_like(jax.eval_shape(part, rows[0]))
    total, _ = lax.scan(lambda total, rows: (optax.tree.add(total, part(rows)), None), zeros, rows)
    grads, metrics = lax.psum(total, AXIS)
    return grads, metrics | {"grad_norm": optax.tree.norm(grads)}
