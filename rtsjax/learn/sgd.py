"""The gradient steps of one update, on one device's share of the games."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jax.flatten_util import ravel_pytree

from rtsjax.env import Tree
from rtsjax.nets import weights
from rtsjax.nets.network import Network
from rtsjax.nets.packing import Packed, in_passes, numbers, room_for
from rtsjax.runtime.devices import AXIS
from rtsjax.runtime.ops import count_blocks

from . import losses, terms
from .config import Algo
from .metrics import Metrics
from .optimizer import optimizer, scheduled
from .targets import Batch


class SgdState(NamedTuple):
    """The carry of the loop over minibatches."""

    step: jax.Array  # int32: the minibatches done
    stop: jax.Array  # bool: the last one was past `algo.target_kl`, and was not applied
    params: Tree  # The trainable weights, by name.
    opt_state: Tree
    metric_sums: Metrics


def sgd_epochs(
    network: Network,
    algo: Algo,
    params: Tree,
    opt_state: Tree,
    batch: Batch,
    initial_memory: jax.Array | None,
    keys: jax.Array,
    progress: jax.Array,
    critic_only: jax.Array | None = None,
) -> tuple[Tree, Tree, Metrics]:
    """`algo.epochs` passes over `batch`. Returns the weights, the optimiser's state and metrics.

    `initial_memory` is the actor's recurrent state before each step, and `keys` [B] shuffle.
    While `critic_only`, only the critic's own layers move, but all keep up their optimiser state.
    """
    indices = minibatch_indices(algo, network.recurrent, keys)
    learning_rate = scheduled(algo.learning_rate, progress)
    minibatches = Minibatches(network, algo, params, batch, initial_memory, indices, progress)

    def goes_on(state: SgdState) -> jax.Array:
        """Without `target_kl`, XLA can tell the length, and a GPU need not wait for the host."""
        unfinished = state.step < len(indices)
        return unfinished if algo.target_kl is None else unfinished & ~state.stop

    trainable = weights.trainable(params, algo.freeze)
    zeros = minibatches.zero_metrics | {"grad_norm": jnp.float32(0)}
    state = SgdState(jnp.int32(0), jnp.bool_(False), trainable, opt_state, metric_sums=zeros)
    step = partial(sgd_step, minibatches, learning_rate, critic_only)
    state = lax.while_loop(goes_on, step, state)

    applied = state.step - state.stop  # The step that passed `target_kl` was undone.
    metrics = {name: total / state.step for name, total in state.metric_sums.items()}
    metrics |= {"gradient_steps": applied, "learning_rate": learning_rate}
    metrics["param_norm"] = _norm(state.params)
    return weights.nested(weights.by_name(params) | state.params), state.opt_state, metrics


def sgd_step(
    minibatches: "Minibatches", rate: jax.Array, critic_only: jax.Array | None, state: SgdState
) -> SgdState:
    """One step of the optimiser, on the next minibatch."""
    algo = minibatches.algo
    grads, metrics = minibatches.gradient(state.params, state.step)
    with jax.named_scope("optimiser"):
        metrics["grad_norm"] = _norm(grads)
        update = optimizer(algo, rate).update
        updates, opt_state = update(grads, state.opt_state, state.params, value=metrics["loss"])
        if critic_only is not None:
            updates = {k: x * (weights.of_critic(k) | ~critic_only) for k, x in updates.items()}
        params = optax.apply_updates(state.params, updates)
    stop = jnp.bool_(False)
    if algo.target_kl is not None:
        stop = (state.step > 0) & (metrics["kl"] > algo.target_kl)
        before = state.params, state.opt_state
        params, opt_state = optax.tree.where(stop, before, (params, opt_state))
    return SgdState(
        state.step + 1, stop, params, opt_state, jax.tree.map(jnp.add, state.metric_sums, metrics)
    )


def init_opt_state(algo: Algo, params: Tree) -> Tree:
    return optimizer(algo).init(weights.trainable(params, algo.freeze))


def minibatch_indices(algo: Algo, recurrent: bool, keys: jax.Array) -> jax.Array:
    """(step, game) pairs, [epochs x minibatches, accumulated parts, time, sequences, 2].

    Each `group` of games shuffles its own sequences and deals them evenly among the minibatches,
    so no minibatch depends on the number of devices. A CPU takes 64 sequences at a time.
    """
    length, group = algo.split(recurrent)

    def shuffle(key: jax.Array) -> jax.Array:
        order = jax.random.uniform(key, (algo.epochs, algo.rollout // length * group), jnp.float32)
        return order.argsort().reshape(algo.epochs * algo.minibatches, -1)

    start, member = jnp.divmod(jax.vmap(shuffle, out_axes=2)(keys[::group]), group)
    game = member + jnp.arange(0, len(keys), group)
    parts = algo.accumulation * count_blocks(start[0].size // algo.accumulation, 64)
    start, game = (part.reshape(len(part), parts, 1, -1) for part in (start, game))
    time = start * length + jnp.arange(length)[:, None]
    return jnp.stack(jnp.broadcast_arrays(time, game), axis=-1)


@dataclass
class Minibatches:
    """The gradient of `losses.loss` on each minibatch, with the arguments of `sgd_epochs`.

    It is accumulated over parts. A network with an `occupancy` packs a part's entities into a
    table of fixed size, and takes further passes for the sequences that do not fit.
    """

    network: Network
    algo: Algo
    params: Tree  # The weights before the update. Frozen layers are read from here.
    batch: Batch
    initial_memory: jax.Array | None
    indices: jax.Array
    progress: jax.Array

    def __post_init__(self) -> None:
        view, occupancy = self.batch.observation, self.network.occupancy
        self._counts = jax.vmap(jax.vmap(losses.count))(self.batch)
        self._view_indices = numbers(view.first.shape)
        self._table_size = occupancy and room_for(occupancy, _take(view, self.indices[0, 0]))
        self._all_sequences = jnp.ones(self.indices.shape[-2], bool)
        self._grad = jax.jit(self._pass_gradient)  # Traced once, for its shapes and for the loops.
        params = weights.trainable(self.params, self.algo.freeze)
        sample = self.indices[0, 0], losses.count(self.batch), self._all_sequences
        shapes = self._grad.eval_shape(params, *sample)
        zero_grads, self.zero_metrics = optax.tree.zeros_like(shapes)
        self._zeros, self._unravel = ravel_pytree((zero_grads, self.zero_metrics))

    def gradient(self, params: Tree, number: jax.Array) -> tuple[Tree, Metrics]:
        """The gradient and the metrics of that minibatch, over all devices."""
        counts = lax.psum(jax.tree.map(jnp.sum, _take(self._counts, self.indices[number])), AXIS)
        add_part = partial(self._add_part, params, counts)
        sums, _ = lax.scan(add_part, self._zeros, self.indices[number])
        return self._unravel(lax.psum(sums, AXIS))

    def _add_part(
        self, params: Tree, counts: losses.Counts, sums: jax.Array, indices: jax.Array
    ) -> tuple[jax.Array, None]:
        def add_pass(sums: jax.Array, included: jax.Array) -> jax.Array:
            return sums + ravel_pytree(self._grad(params, indices, counts, included))[0]

        if not self._table_size:
            return add_pass(sums, self._all_sequences), None
        view = _take(self.batch.observation, indices)
        return in_passes(view, self._table_size, add_pass, sums), None

    def _pass_gradient(
        self, params: Tree, indices: jax.Array, counts: losses.Counts, included: jax.Array
    ) -> tuple[Tree, Metrics]:
        """The share of a part's `included` sequences."""
        steps = _take(self.batch, indices)
        layout = None
        if self._table_size:
            views = _take(self._view_indices, indices)
            layout = Packed(self.batch.observation, views, included[:, None], self._table_size)
            steps = steps._replace(valid=steps.valid & included[:, None])

        def loss(params: Tree) -> tuple[jax.Array, Metrics]:
            network, algo, progress = self.network, self.algo, self.progress
            memory = _take(self.initial_memory, indices[0])
            whole = weights.nested(weights.by_name(self.params) | params)
            embed = bool(algo.losses)
            output = network.score(whole, steps.observation, steps.action, memory, layout, embed)
            with jax.named_scope("loss"):
                total, metrics = losses.loss(algo, output, steps, counts, progress, network.heads)
                if not algo.losses:
                    return total, metrics
                added, more = terms.loss(algo, whole, output, steps, counts.seats, progress)
                return total + added, metrics | more | {"loss": total + added}

        return jax.grad(loss, has_aux=True)(params)


def _norm(tree: Tree) -> jax.Array:
    return jnp.linalg.norm(ravel_pytree(tree)[0])


def _take(steps: Tree, indices: jax.Array) -> Tree:
    """The entries of arrays [T, B, ...] at `indices` [..., 2]."""
    where = indices[..., 0], indices[..., 1]
    return jax.tree.map(lambda leaf: leaf.at[where].get(mode="promise_in_bounds"), steps)
