from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest

from rtsjax.env import Observation
from rtsjax.learn import ownership
from rtsjax.learn.config import Algo, Ownership
from rtsjax.learn.targets import Batch, with_ownership
from rtsjax.runtime import devices

BLANK = Observation(*[None] * len(Observation._fields))


@pytest.mark.parametrize(
    ("td_lambda", "ends", "first"),
    [(1, False, [1 / 2, 1 / 4, 1 / 4]), (0, False, [1, 0, 0]), (1, True, [1, 0, 0])],
)
def test_a_target_is_the_discounted_future_owner(td_lambda, ends, first):
    """Nobody holds the entity, then seat 0. It was predicted to stay free, and last to be 1's."""
    view = BLANK._replace(owner=jnp.int32([-1, 0]).reshape(2, 1, 1, 1), seated=jnp.ones(2, bool))
    view = view._replace(present=jnp.ones((2, 1, 1, 1), bool))
    free, _, taken = jnp.eye(3).reshape(3, 1, 1, 3, 1)
    config, done = Ownership(gamma=0.5, td_lambda=td_lambda), jnp.array([[ends], [False]])
    found = ownership.targets(config, view, done, jnp.stack([free, free]), last=taken)
    np.testing.assert_allclose(found.reshape(2, 3), [first, [0, 1 / 2, 1 / 2]])


@pytest.mark.parametrize("td_lambda", [0, 1])
def test_nobody_holds_an_entity_once_it_has_gone(td_lambda):
    """Seat 0 holds it for a step. Its row is then empty for one, and after that seat 1's."""
    owner = jnp.int32([0, -1, 1]).reshape(3, 1, 1, 1)
    view = BLANK._replace(owner=owner, present=owner >= 0, seated=jnp.ones(2, bool))
    predicted = ownership.chances(view, jnp.log(jnp.full((3, 1, 1, 3, 1), 1 / 3)))
    config, done = Ownership(gamma=0.5, td_lambda=td_lambda), jnp.zeros((3, 1), bool)
    found = ownership.targets(config, view, done, predicted, last=predicted[-1])
    np.testing.assert_allclose(found[0].ravel(), [1 / 2, 1 / 2, 0])


@pytest.mark.parametrize(("progress", "expected"), [(0, [2, 0, -2]), (1, [0, 0, 0])])
def test_credit_follows_what_a_slot_keeps_by_its_worth_and_fades(progress, expected):
    """Three slots of one player, each its own candidate, are equally likely to be kept. The first
    two are kept, and are worth 1 and 0. The third is worth 1, and will be nobody's."""
    yes = jnp.ones((1, 1, 1, 3), bool)
    view = BLANK._replace(
        first=yes[..., 0],
        entities=jnp.float32([[7, 1], [9, 0], [7, 1]])[None, None, None],
        present=yes,
        owner=jnp.zeros(yes.shape, jnp.int32),
        seated=yes[..., :1],
        acts=yes,
        candidates=jnp.arange(3).reshape(1, 1, 1, 1, 3),
    )
    batch = Batch(view, None, None, yes[..., 0], jnp.zeros((1, 1, 1)), None, None, None)
    played = SimpleNamespace(
        games=SimpleNamespace(observation=BLANK._replace(present=yes[0])),
        transitions=SimpleNamespace(outcome=SimpleNamespace(done=~yes[..., 0, 0])),
    )
    algo = Algo(ownership=Ownership(gamma=1, worth="gold"))
    spec = SimpleNamespace(entity_features=("size", "gold"))
    predicted = jnp.full((1, 1, 1, 2, 3), 0.5)
    last = jnp.float32([[0, 0, 1], [1, 1, 0]])[None, None]
    log_chances = jnp.log(predicted), jnp.log(last)

    def advantages():
        return with_ownership(algo, spec, batch, played, log_chances, progress).slot_advantage

    found = devices.jit_shard_map(advantages, devices.mesh(1, 0), (), devices.REPLICATED)()
    np.testing.assert_allclose(np.ravel(found), np.array(expected) * (3 / 8) ** 0.5, atol=1e-6)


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
