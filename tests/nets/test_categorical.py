import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rtsjax.nets import categorical


def column(*values):
    return jnp.array(values)[:, None]


def test_entropy_and_kl_by_hand():
    p, q = jnp.log(column(0.5, 0.25, 0.25)), jnp.log(column(0.25, 0.25, 0.5))
    np.testing.assert_allclose(categorical.entropy(p), [1.5 * np.log(2)], rtol=1e-6)
    np.testing.assert_allclose(categorical.kl(p, q), [0.25 * np.log(2)], rtol=1e-6)


@pytest.mark.parametrize("mask", [(False, True, False), (False, False, False)])
def test_one_or_no_legal_choice_keeps_entropy_kl_and_gradients_finite(mask):
    def total(logits):
        own = categorical.normalise(logits, column(*mask))
        teacher = categorical.normalise(-logits, column(*mask))
        return (categorical.entropy(own) + categorical.kl(teacher, own)).sum()

    value, gradient = jax.value_and_grad(total)(column(1.0, 2.0, 30.0))
    assert value == pytest.approx(0 if any(mask) else np.log(3))
    np.testing.assert_array_equal(gradient, 0)


@pytest.mark.parametrize(
    ("temperature", "expected"),
    [(1.0, [0, 0.2, 0, 0.8, 0]), (2.0, [0, 1 / 3, 0, 2 / 3, 0]), (0.0, [0, 0, 0, 1, 0])],
)
def test_samples_follow_the_tempered_probabilities_and_the_mask(temperature, expected):
    mask = column(False, True, False, True, False)
    log_probs = categorical.normalise(jnp.log(column(9.0, 1.0, 9.0, 4.0, 9.0)), mask)
    uniform = jnp.linspace(0, 1, 3000)  # The ends included.
    drawn = categorical.sample(jnp.tile(log_probs, 3000), uniform, temperature)
    np.testing.assert_allclose(np.bincount(drawn, minlength=5) / 3000, expected, atol=1e-3)
    assert set(np.unique(drawn)) <= {1, 3}
