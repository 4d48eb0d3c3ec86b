"""Learning from who will hold each entity: an auxiliary target, and credit for single slots.

A game's result says little about any one of a player's many actions. What becomes of the entities
around a slot says more. The network predicts each entity's discounted future owner, as KataGo
predicts territory (Wu, 2019). The errors of that prediction are advantages, one for each entity.

An entity must keep its row from step to step. Arrays lead with [T, B, V].
"""

import jax
import jax.numpy as jnp

from rtsjax.env import Observation

from .config import Ownership

RIVALS = 0.5  # What another player's gain costs, in units of one's own.


def chances(view: Observation, log_chances: jax.Array) -> jax.Array:
    """[1 + Q, N]. Nobody holds an absent entity, whose prediction is never trained."""
    nobody = jnp.arange(log_chances.shape[-2])[:, None] == 0
    return jnp.where(view.present[..., None, :], jnp.exp(log_chances), nobody)


def targets(
    config: Ownership, view: Observation, done: jax.Array, predicted: jax.Array, last: jax.Array
) -> jax.Array:
    """TD(lambda) targets for the chances [1 + Q, N] that nobody or each seat holds an entity.

    `last` is the prediction after the last step, and `done` is bool [T, B].
    """
    holders = jnp.arange(-1, view.seated.shape[-1])[:, None]
    following = jnp.concatenate([predicted[1:], last[None]])

    def back(later: jax.Array, step: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        owner, present, following, done = step
        trace = config.td_lambda * ~done[:, None, None, None]
        future = following + trace * (later - following)
        target = (1 - config.gamma) * (owner[..., None, :] == holders) + config.gamma * future
        target = jnp.where(present[..., None, :], target, holders < 0)
        return target, target

    return jax.lax.scan(back, last, (view.owner, view.present, following, done), reverse=True)[1]


def local_advantage(view: Observation, surprise: jax.Array, worth: jax.Array) -> jax.Array:
    """[S]: what each slot's player gained, beyond the prediction, at the slot and its candidates.

    `surprise` is the targets less the predictions, and `worth` [N] weighs the entities.
    """
    own = surprise[..., 1:, :] * (worth * view.present)[..., None, :]
    gains = own - RIVALS * (own.sum(axis=-2, keepdims=True) - own)
    views, entities, slots = view.first.shape, view.present.shape[-1], view.acts.shape[-1]
    itself = jnp.broadcast_to(jnp.arange(slots), (*views, 1, slots))
    near = jnp.concatenate([itself, view.candidates], axis=-2)
    cells = jnp.maximum(view.owner[..., None, :slots], 0) * entities + near
    found = jnp.take_along_axis(gains.reshape(*views, -1), cells.reshape(*views, -1), axis=-1)
    return found.reshape(cells.shape).sum(axis=-2)


def error(view: Observation, log_chances: jax.Array, target: jax.Array) -> jax.Array:
    """[P]: the mean cross-entropy over the entities of each player's view."""
    total = -jnp.sum(target * log_chances, axis=(-2, -1), where=view.present[..., None, :])
    mean = total / jnp.maximum(view.present.sum(axis=-1), 1)
    return mean.repeat(view.seated.shape[-1], axis=-1)
