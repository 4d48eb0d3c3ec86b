import jax.numpy as jnp
import numpy as np
import optax
import pytest

from rtsjax import UserError
from rtsjax.base.imports import path_of
from rtsjax.learn.config import Algo, Schedule
from rtsjax.learn.optimizer import optimizer, scheduled


@pytest.mark.parametrize(("shape", "third"), [("linear", 3.0), ("cosine", 3.25), ("constant", 4.0)])
def test_schedules_warm_up_and_decay(shape, third):
    schedule = Schedule(4.0, 1.0, warmup=0.2, until=0.8, shape=shape)
    end = 4.0 if shape == "constant" else 1.0
    values = scheduled(schedule, jnp.array([0.0, 0.05, 0.2, 0.4, 0.8, 1.0]))
    np.testing.assert_allclose(values, [0, 1, 4, third, end, end], atol=1e-5)


def first_step(name, gradient):
    params = {"kernel": jnp.ones((2, 2)), "bias": jnp.ones(2)}
    chosen = optimizer(Algo(optimizer=name, weight_decay=0.5, max_grad_norm=1e3), 0.1)
    return chosen.update({"kernel": gradient, "bias": jnp.ones(2)}, chosen.init(params), params)[0]


@pytest.mark.parametrize(("name", "step"), [("adam", -0.1), ("adamw", -0.15)])
def test_adam_steps_by_the_rate_and_adamw_also_shrinks_matrices(name, step):
    updates = first_step(name, jnp.array([[1.0, 2.0], [3.0, 4.0]]))
    np.testing.assert_allclose(updates["kernel"], step, rtol=1e-4)
    np.testing.assert_allclose(updates["bias"], -0.1, rtol=1e-4)


def test_muon_evens_out_the_directions_of_a_gradient():
    step = first_step("muon", jnp.array([[11.0, 9.0], [9.0, 11.0]]))["kernel"] + 0.05
    largest, smallest = np.linalg.svd(step, compute_uv=False)  # The gradient's are 20 and 2.
    assert largest < 2 * smallest


def injected(learning_rate):
    return optax.inject_hyperparams(optax.sgd)(learning_rate=learning_rate / 2)


def step_by_path(path):
    algo, params = Algo(optimizer=path, max_grad_norm=1e3), {"bias": jnp.ones(1)}
    state = optimizer(algo).init(params)
    return optimizer(algo, 0.1).update(params, state, params, value=jnp.float32(0.01))[0]["bias"]


@pytest.mark.parametrize(
    ("path", "step"),
    [
        ("optax.sgd", -0.1),
        (path_of(injected), -0.05),
        ("optax.contrib.momo", -0.01),  # Polyak's step: the loss over the squared gradient.
    ],
)
def test_an_optimiser_by_path_gets_the_rate_and_the_loss(path, step):
    np.testing.assert_allclose(step_by_path(path), step, rtol=1e-4)


def test_an_optimiser_that_needs_a_line_search_is_named():
    with pytest.raises(UserError, match=r"optax.lbfgs gets .* 'value_fn'"):
        step_by_path("optax.lbfgs")
