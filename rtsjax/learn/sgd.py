"""The gradient steps of one update, on one device's share of the games."""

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

from . import losses
from .config import Algo
from .optimizer import optimizer, scheduled
from .targets import Batch

Metrics = dict[str, jax.Array]


def sgd_epochs(
    network: Network,
    algo: Algo,
    params: Tree,
    opt_state: Tree,
    batch: Batch,
    memory: jax.Array | None,
    keys: jax.Array,
    progress: jax.Array,
    warming: jax.Array | None = None,
) -> tuple[Tree, Tree, Metrics]:
    """`memory` is the actor's before each step, and there is a key for each game.

    While `warming`, only the critic's own layers move. The moments of all are kept up.
    """
    everything, params = weights.by_name(params), weights.trainable(params, algo.freeze)
    cells, rate = (
        minibatch_indices(algo, network.recurrent, keys),
        scheduled(algo.learning_rate, progress),
    )
    counts = jax.vmap(jax.vmap(losses.count))(batch)
    views = numbers(batch.observation.first.shape)
    room = network.occupancy and room_for(network.occupancy, _take(batch.observation, cells[0, 0]))

    @jax.jit  # Traced once, for its shapes and for the loops.
    def gradient(
        params: Tree, cells: jax.Array, counts: losses.Counts, sequences: jax.Array
    ) -> tuple[Tree, Metrics]:
        """The share of some of a part's sequences."""
        steps, layout = _take(batch, cells), None
        if room:
            layout = Packed(batch.observation, _take(views, cells), sequences[:, None], room)
            steps = steps._replace(valid=steps.valid & sequences[:, None])

        def loss(params: Tree) -> tuple[jax.Array, Metrics]:
            start = _take(memory, cells[0])
            whole = weights.nested(everything | params)
            decision = network.score(whole, steps.observation, steps.action, start, layout)
            with jax.named_scope("loss"):
                return losses.loss(algo, decision, steps, counts, progress, network.heads)

        return jax.grad(loss, has_aux=True)(params)

    everyone = jnp.ones(cells.shape[-2], bool)
    shapes = gradient.eval_shape(params, cells[0, 0], losses.count(batch), everyone)
    zeros = optax.tree.zeros_like(shapes)
    flat_zeros, unravel = ravel_pytree(zeros)

    def descend(carry: tuple) -> tuple:
        done, _, params, opt_state, sums = carry
        total = lax.psum(jax.tree.map(jnp.sum, _take(counts, cells[done])), AXIS)

        def add_part(sums: jax.Array, cells: jax.Array) -> tuple[jax.Array, None]:
            def add(sums: jax.Array, sequences: jax.Array) -> jax.Array:
                return sums + ravel_pytree(gradient(params, cells, total, sequences))[0]

            if not room:
                return add(sums, everyone), None
            return in_passes(_take(batch.observation, cells), room, add, sums), None

        grads, metrics = unravel(lax.psum(lax.scan(add_part, flat_zeros, cells[done])[0], AXIS))
        with jax.named_scope("optimiser"):
            metrics["grad_norm"] = _norm(grads)
            updates, stepped = optimizer(algo, rate).update(grads, opt_state, params)
            if warming is not None:
                updates = {k: x * (weights.of_critic(k) | ~warming) for k, x in updates.items()}
            new = optax.apply_updates(params, updates), stepped
        stop = jnp.bool_(False)
        if algo.target_kl is not None:
            stop = (done > 0) & (metrics["kl"] > algo.target_kl)
            new = optax.tree.where(stop, (params, opt_state), new)
        return done + 1, stop, *new, jax.tree.map(jnp.add, sums, metrics)

    def goes_on(carry: tuple) -> jax.Array:
        """Without `target_kl`, XLA can tell the length, and a GPU need not wait for the host."""
        done, stop, *_ = carry
        return done < len(cells) if algo.target_kl is None else (done < len(cells)) & ~stop

    sums = zeros[1] | {"grad_norm": jnp.float32(0)}
    first = jnp.int32(0), jnp.bool_(False), params, opt_state, sums
    done, stop, params, opt_state, sums = lax.while_loop(goes_on, descend, first)
    metrics = {name: total / done for name, total in sums.items()}
    metrics |= {"gradient_steps": done - stop, "learning_rate": rate}
    return weights.nested(everything | params), opt_state, metrics | {"param_norm": _norm(params)}


def init_opt_state(algo: Algo, params: Tree) -> Tree:
    return optimizer(algo).init(weights.trainable(params, algo.freeze))


def minibatch_indices(algo: Algo, recurrent: bool, keys: jax.Array) -> jax.Array:
    """(step, game) pairs, [epochs x minibatches, parts, time, sequences, 2]."""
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


def _norm(tree: Tree) -> jax.Array:
    return jnp.linalg.norm(ravel_pytree(tree)[0])


def _take(steps: Tree, cells: jax.Array) -> Tree:
    """The entries of arrays [T, B, ...] at `cells` [..., 2]."""
    where = cells[..., 0], cells[..., 1]
    return jax.tree.map(lambda leaf: leaf.at[where].get(mode="promise_in_bounds"), steps)
