import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rtsjax.env import Head, Observation
from rtsjax.learn import losses
from rtsjax.learn.config import Algo, Schedule, Teacher
from rtsjax.learn.targets import Batch
from rtsjax.nets import categorical
from rtsjax.nets.network import PolicyOutput


def test_padding_gets_no_gradient():
    log_ratio, valid = jnp.array([0.0, jnp.inf]), jnp.array([True, False])
    grad = jax.grad(losses.clipped_surrogate)(log_ratio, jnp.full(2, 2.0), valid, clip=0.2)
    np.testing.assert_allclose(grad, [-2.0, 0.0])


def test_impalas_gradient_is_the_advantage_under_a_truncated_weight():
    log_ratio, valid = jnp.log(jnp.array([0.5, 3.0, jnp.inf])), jnp.array([True, True, False])
    grad = jax.grad(losses.vtrace_pg_loss)(log_ratio, jnp.full(3, 2.0), valid, rho_bar=1.5)
    np.testing.assert_allclose(grad, [-0.5 * 2, -1.5 * 2, 0])


def output(log_prob, probs=(0.5, 0.5), value=0.0):
    log_probs = {"head": jnp.tile(jnp.log(jnp.array(probs))[:, None], (1, 1, 4))}
    used = {"head": jnp.ones((1, 4), bool)}
    return PolicyOutput(None, log_prob[None], log_probs, used, jnp.full(3, value), jnp.zeros(3))


def evaluate(algo, log_prob, teacher=None, progress=0.0, **more):
    """One turn. Player 0 has two planets and player 1 has one; player 2's is not learned from."""
    view = Observation(*[None] * len(Observation._fields))._replace(
        owner=jnp.array([[0, 0, 1, 2]]), seated=jnp.ones((1, 3), bool), acts=jnp.ones((1, 4), bool)
    )
    valid, advantage = jnp.array([True, True, False]), jnp.array([3.0, -6.0, 99.0])
    targets = jnp.array([1.0, 3.0, 99.0]), jnp.ones(3)
    batch = Batch(view, None, jnp.zeros((1, 4)), valid, advantage, *targets, teacher, **more)
    return losses.loss(algo, output(log_prob), batch, losses.count(batch), progress)


@pytest.mark.parametrize("clip_per", ["entity", "player"])
def test_planets_share_their_players_advantage(clip_per):
    grad = jax.grad(lambda log_prob: evaluate(Algo(clip_per=clip_per), log_prob)[0])(jnp.zeros(4))
    np.testing.assert_allclose(grad, [-1, -1, 2, 0])


@pytest.mark.parametrize(("clip_per", "gain"), [("entity", 2 * 1.15 * 3), ("player", 1.2 * 3)])
def test_two_small_changes_are_clipped_only_as_one_player(clip_per, gain):
    _, terms = evaluate(Algo(clip_per=clip_per), jnp.log(jnp.array([1.15, 1.15, 1, 1])))
    assert terms["loss/policy"] == pytest.approx(-(gain - 6) / 3, abs=1e-6)
    assert terms["clipped"] == pytest.approx(0 if clip_per == "entity" else 2 / 3)


def test_the_terms_add_up_with_their_weights():
    total, _ = evaluate(Algo(value_weight=2, win_weight=3, entropy=Schedule(0.5)), jnp.zeros(4))
    assert total == pytest.approx(0 + 2 * (1 + 9) / 2 + 3 * np.log(2) - 0.5 * np.log(2))


def test_the_teachers_terms_decay():
    algo = Algo(teacher=Teacher(Schedule(1.0), {"head": 2.0}, Schedule(4.0)))
    teacher = output(jnp.zeros(4), (0.8, 0.2), value=3.0)
    kl = 0.8 * np.log(1.6) + 0.2 * np.log(0.4)
    for progress, left in ((0.0, 1.0), (0.75, 0.25)):
        taught, alone = (evaluate(algo, jnp.zeros(4), t, progress)[0] for t in (teacher, None))
        assert taught - alone == pytest.approx(left * (2 * kl + 4 * 9), rel=1e-5)


def test_a_head_may_have_its_own_share_of_the_entropy_bonus():
    totals = (
        evaluate(Algo(entropy=Schedule(0.5), entropy_heads=heads), jnp.zeros(4))[0]
        for heads in ({"head": 0.2}, {})
    )
    assert np.subtract(*totals) == pytest.approx(0.8 * 0.5 * np.log(2), rel=1e-5)


@pytest.mark.parametrize(
    ("clip_per", "pull"), [("entity", [-2, 1, 0, 0]), ("player", [-1, -1, 2, 0])]
)
def test_a_planets_own_advantage_replaces_its_players(clip_per, pull):
    own = jnp.array([[6.0, -3.0, 0.0, 99.0]])
    grad = jax.grad(lambda x: evaluate(Algo(clip_per=clip_per), x, slot_advantage=own)[0])
    np.testing.assert_allclose(grad(jnp.zeros(4)), pull)


def test_label_smoothing_spreads_its_share_over_the_legal_options():
    """The loss is least where the odds are 0.7 + 0.1 for what was shown, and 0.1 for two others."""
    legal = jnp.array([True, True, True, False])[None, :, None]
    view = Observation(*[None] * len(Observation._fields))
    view = view._replace(acts=jnp.ones((1, 1), bool), masks={"head": legal})
    batch = Batch(view, jnp.ones((1, 1, 1), jnp.int32), *[None] * 6)
    heads = [Head("head", "choice", tuple("abcd"))]

    def loss(logits):
        log_probs = categorical.normalise(logits[None, :, None], legal)
        used = {"head": view.acts}
        scored = PolicyOutput(None, log_probs[:, 1], {"head": log_probs}, used, None, None)
        return losses.bc_loss(Algo(label_smoothing=0.3), heads, scored, batch, view.acts)[0]

    value, grad = jax.value_and_grad(loss)(jnp.log(jnp.array([0.1, 0.8, 0.1, 5])))
    assert value == pytest.approx(-0.8 * np.log(0.8) - 0.2 * np.log(0.1))
    np.testing.assert_allclose(grad, 0, atol=1e-6)
