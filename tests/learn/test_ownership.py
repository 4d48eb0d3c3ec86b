import jax.numpy as jnp
import numpy as np
import pytest

from rtsjax.env import Observation
from rtsjax.learn import ownership
from rtsjax.learn.config import Ownership

BLANK = Observation(*[None] * len(Observation._fields))


@pytest.mark.parametrize(
    ("td_lambda", "ends", "first"),
    [(1, False, [1 / 2, 1 / 4, 1 / 4]), (0, False, [1, 0, 0]), (1, True, [1, 0, 0])],
)
def test_a_target_is_the_discounted_future_owner(td_lambda, ends, first):
    """Nobody holds the entity, then seat 0. It was predicted to stay free, and last to be 1's."""
    view = BLANK._replace(owner=jnp.int32([-1, 0]).reshape(2, 1, 1, 1), seated=jnp.ones(2, bool))
    free, _, taken = jnp.eye(3).reshape(3, 1, 1, 3, 1)
    config, done = Ownership(gamma=0.5, td_lambda=td_lambda), jnp.array([[ends], [False]])
    found = ownership.targets(config, view, done, jnp.stack([free, free]), last=taken)
    np.testing.assert_allclose(found.reshape(2, 3), [first, [0, 1 / 2, 1 / 2]])


def test_a_slot_is_credited_with_what_happens_at_itself_and_its_candidates():
    """Seat 0 takes a tenth of entity 2, worth 3, from seat 1, and a fifth of the neutral 3."""
    view = BLANK._replace(
        first=jnp.zeros(1, bool),
        present=jnp.ones((1, 4), bool),
        owner=jnp.int32([[0, 0, 1, -1]]),
        acts=jnp.ones((1, 3), bool),
        candidates=jnp.int32([[[2, 0, 3]]]),
    )
    surprise = jnp.array([[[0, 0, 0, -0.2], [0, 0, 0.1, 0.2], [0, 0, -0.1, 0]]])
    found = ownership.local_advantage(view, surprise, worth=jnp.array([[1, 1, 3, 1]]))
    np.testing.assert_allclose(found, [[0.3 + 0.15, 0, -0.3 - 0.15 - 0.1]], atol=1e-6)


def test_the_error_is_a_mean_over_the_entities_that_are_present():
    view = BLANK._replace(present=jnp.array([[True, True, False]]), seated=jnp.ones((1, 2), bool))
    chances = jnp.array([[[0.5, 0.25, 0.01], [0.25, 0.5, 0.01], [0.25, 0.25, 0.98]]])
    target = jnp.zeros((1, 3, 3)).at[:, 0].set(1)
    np.testing.assert_allclose(ownership.error(view, jnp.log(chances), target), [np.log(8) / 2] * 2)
