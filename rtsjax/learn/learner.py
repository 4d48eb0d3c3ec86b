"""One update, from rollout to new weights, as a single program over all devices."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jax.flatten_util import ravel_pytree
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
    """`init` gives a state, and `update(state, levels, progress)` consumes one for the next."""

    def __init__(self, env: Env, network: Network, algo: Algo, mesh: Mesh) -> None:
        algo.check_split(mesh.size)
        self.env, self.network, self.algo, self.mesh = env, network, algo, mesh
        self._games = algo.games // mesh.size
        self._start = devices.spread(self._new_state, mesh, (SHARED,) * 3, LAYOUT)
        self.update = devices.spread(
            self._update, mesh, (LAYOUT, SHARED, SHARED), (LAYOUT, SHARED), donate=0
        )

    def init(self, seed: int, levels: Tree) -> State:
        return self._start(*self._start_inputs(seed, levels))

    def abstract_state(self, levels: Tree) -> State:
        """The shapes and shardings of a state."""
        return self._start.eval_shape(*self._start_inputs(0, levels))

    def _start_inputs(self, seed: int, levels: Tree) -> tuple[Tree, jax.Array, Tree]:
        key = jax.random.key(seed)
        _, view = jax.eval_shape(self.env.reset, key[None], training_settings(levels, 1))
        return self.network.initial_params(seed, view), key, levels

    def _new_state(self, params: Tree, key: jax.Array, levels: Tree) -> State:
        keys = devices.game_keys(jax.random.fold_in(key, self.algo.games + 1), self._games)
        state, observation = self.env.reset(keys, training_settings(levels, self._games))
        # A run's first step is played blind and is not learned from. That saves compiling the
        # features a second time.
        observation = optax.tree.zeros_like(observation)
        games = Games(state, observation, age=jnp.zeros(self._games, jnp.int32))
        return State(params, params, optimizer(self.algo).init(params), key, games)

    def _update(self, state: State, levels: Tree, progress: jax.Array) -> tuple[State, Metrics]:
        env, network, algo = self.env, self.network, self.algo
        # Game numbers end below algo.games, so the key for the next update is none of theirs.
        key = jax.random.fold_in(state.key, algo.games)
        split = partial(jax.random.split, num=(algo.rollout + 1, 3))
        keys = jax.vmap(split, out_axes=2)(devices.game_keys(state.key, self._games))
        settings = training_settings(levels, self._games)
        games, steps = rollout.play(
            env, network, algo, state.params, state.last_best, state.games, settings, keys[1:]
        )
        last = network.score(state.params, games.observation, steps.decision.action[-1] * 0)
        batch = rollout.prepare(algo, steps, last)
        params, opt_state, metrics = improve(
            network, algo, state.params, state.opt_state, batch, keys[0, 0], progress
        )
        metrics |= rollout.summarise(env.spec, steps)
        return State(params, state.last_best, opt_state, key, games), metrics


def improve(
    network: Network,
    algo: Algo,
    params: Tree,
    opt_state: Tree,
    batch: Batch,
    keys: jax.Array,
    progress: jax.Array,
) -> tuple[Tree, Tree, Metrics]:
    """The epochs of one update, on this device's games, with a key for each."""
    games, rate = batch.valid.shape[1], scheduled(algo.learning_rate, progress)

    # Each game shuffles its own steps, so minibatches are the same on any number of devices.
    def shuffle(key: jax.Array) -> jax.Array:
        order = jax.random.uniform(key, (algo.epochs, algo.rollout), jnp.float32).argsort()
        return order.reshape(algo.epochs * algo.minibatches, -1)

    times = jax.vmap(shuffle, out_axes=2)(keys)
    cells = jnp.stack(jnp.broadcast_arrays(times, jnp.arange(games)), axis=-1)
    cells = cells.reshape(len(times), algo.accumulation, -1, 2)
    counts = jax.vmap(jax.vmap(losses.count))(batch)

    @jax.jit  # Traced once, for its shapes and for the loops.
    def part(params: Tree, cells: jax.Array, counts: losses.Counts) -> tuple[Tree, Metrics]:
        steps = _take(batch, cells)

        def loss(params: Tree) -> tuple[jax.Array, Metrics]:
            decision = network.score(params, steps.observation, steps.action)
            return losses.loss(algo, decision, steps, counts, progress)

        return jax.grad(loss, has_aux=True)(params)

    zeros = optax.tree.zeros_like(jax.eval_shape(part, params, cells[0, 0], losses.count(batch)))

    flat_zeros, unravel = ravel_pytree(zeros)

    def descend(carry: tuple) -> tuple:
        done, _, params, opt_state, sums = carry
        total = lax.psum(jax.tree.map(jnp.sum, _take(counts, cells[done])), AXIS)

        def add_part(sums: jax.Array, cells: jax.Array) -> tuple[jax.Array, None]:
            return sums + ravel_pytree(part(params, cells, total))[0], None

        grads, metrics = unravel(lax.psum(lax.scan(add_part, flat_zeros, cells[done])[0], AXIS))
        metrics["grad_norm"] = _norm(grads)
        updates, stepped = optimizer(algo, rate).update(grads, opt_state, params)
        new = optax.apply_updates(params, updates), stepped
        stop = jnp.bool_(False)
        if algo.target_kl is not None:
            stop = (done > 0) & (metrics["kl"] > algo.target_kl)
            new = optax.tree.where(stop, (params, opt_state), new)
        return done + 1, stop, *new, jax.tree.map(jnp.add, sums, metrics)

    done, stop, params, opt_state, sums = lax.while_loop(
        lambda carry: (carry[0] < len(cells)) & ~carry[1],
        descend,
        (
            jnp.int32(0),
            jnp.bool_(False),
            params,
            opt_state,
            zeros[1] | {"grad_norm": jnp.float32(0)},
        ),
    )
    metrics = {name: total / done for name, total in sums.items()}
    metrics |= {"gradient_steps": done - stop, "learning_rate": rate}
    return params, opt_state, metrics | {"param_norm": _norm(params)}


def _norm(tree: Tree) -> jax.Array:
    return jnp.linalg.norm(ravel_pytree(tree)[0])


def _take(steps: Tree, cells: jax.Array) -> Tree:
    """The entries of arrays [T, B, ...] at `cells` [..., 2]."""
    where = cells[..., 0], cells[..., 1]
    return jax.tree.map(lambda leaf: leaf.at[where].get(mode="promise_in_bounds"), steps)
