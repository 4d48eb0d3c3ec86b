"""An autoregressive pointer: candidates are picked one by one, until an end token.

A subset is held as ranks [..., K, slots]: n for the nth pick, and 0 for a candidate that is left.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from . import categorical

# From the candidates taken so far [..., K, slots] to the logits of each, and last of the end token.
Scorer = Callable[[jax.Array], jax.Array]


def sample_or_score(
    scorer: Scorer,
    mask: jax.Array,
    given_or_noise: jax.Array,
    limit: int,
    temperature: jax.Array | float | None,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Sample from uniform noise or, with no `temperature`, score the given ranks.

    Returns the ranks, their log-probability, and that of every option in every turn, as
    [..., turns x (K + 1), slots]. A categorical's entropy and KL apply to the last as they are.

    A sample that runs out of turns also takes each candidate that outscored the end token in its
    last. Those have the rank after the limit, and add nothing to the log-probability.
    """
    count = given_or_noise.shape[-2]
    turns = min(limit, count)
    mask = jnp.broadcast_to(mask, given_or_noise.shape)
    scoring = temperature is None
    given = _options(given_or_noise, turns) if scoring else given_or_noise[..., :turns, :]

    def turn(before: tuple[jax.Array, jax.Array], inputs: tuple[jax.Array, jax.Array]) -> tuple:
        ranks, ended = before
        number, given = inputs
        free = mask & (ranks == 0) & ~ended
        may_end = (number > 0) | ~free.any(axis=-2, keepdims=True)
        scores = categorical.normalise(scorer(ranks > 0), jnp.concatenate([free, may_end], axis=-2))
        option = given if temperature is None else categorical.sample(scores, given, temperature)
        taken, ends = jnp.split(categorical.one_hot(option, count + 1), [count], axis=-2)
        after = jnp.where(taken, number + 1, ranks), ended | ends
        return after, (scores, categorical.log_prob(scores, option))

    start = jnp.zeros(given_or_noise.shape, jnp.int32), jnp.zeros_like(mask[..., :1, :])
    inputs = jnp.arange(turns, dtype=jnp.int32), jnp.moveaxis(given, -2, 0)
    walked: tuple[tuple, tuple] = jax.lax.scan(turn, start, inputs)
    (ranks, ended), (scores, log_prob) = walked
    rest = ~ended & (ranks == 0) & mask & (scores[-1, ..., :-1, :] > scores[-1, ..., -1:, :])
    ranks = given_or_noise if temperature is None else jnp.where(rest, turns + 1, ranks)
    return ranks, log_prob.sum(axis=0), _join(jnp.moveaxis(scores, 0, -3))


def shown(ranks: jax.Array, limit: int) -> jax.Array:
    """bool [..., turns x (K + 1), slots]: the option that these ranks take in each turn."""
    count = ranks.shape[-2]
    return _join(categorical.one_hot(_options(ranks, min(limit, count)), count + 1))


def likeliest(log_probs: jax.Array, count: int) -> jax.Array:
    """In the same form, the likeliest option of each turn, given `count` candidates."""
    by_turn = log_probs.reshape(*log_probs.shape[:-2], -1, count + 1, log_probs.shape[-1])
    return _join(categorical.one_hot(by_turn.argmax(axis=-2), count + 1))


def _options(ranks: jax.Array, turns: int) -> jax.Array:
    """[..., turns, slots]. Of equal ranks the first candidate goes first, so flags will do."""
    order = jnp.where(ranks > 0, ranks, 2**30).argsort(axis=-2)[..., :turns, :]
    goes_on = jnp.arange(turns)[:, None] < (ranks > 0).sum(axis=-2, keepdims=True)
    return jnp.where(goes_on, order, ranks.shape[-2]).astype(jnp.int32)


def _join(by_turn: jax.Array) -> jax.Array:
    return by_turn.reshape(*by_turn.shape[:-3], -1, by_turn.shape[-1])
