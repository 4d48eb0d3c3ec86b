"""What a run can take from an earlier one, and the critic's extras."""

import dataclasses
import errno
import hashlib
import json
from collections import Counter
from unittest import mock

import chex
import jax
import numpy as np
import pytest
from toy_runs import SMALL, STEPS, figures, run

import rtsjax
from rtsjax import evaluate
from rtsjax.nets.network import Network
from rtsjax.nets.weights import by_name
from rtsjax.store import catalog
from rtsjax.store.checkpoints import Checkpoints
from rtsjax.training import warm_start
from rtsjax.training.presets import train_config
from rtsjax.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("toy_configs")
BUILDER = "env=builder", "algo.games=64", "devices=1"


@pytest.mark.slow
def test_a_warm_up_moves_only_the_critic_and_init_brings_its_optimiser_state(tmp_path, capsys):
    first, second = tmp_path / "first", tmp_path / "second"
    extra = "algo.critic_warmup=2", "algo.freeze=[slot]", f"total_steps={3 * STEPS}"
    trainer = Trainer(*train_config([*SMALL, *extra]))
    initial = by_name(trainer.initial)
    assert run(first, *extra, "checkpoint.every_updates=1") == 0

    def moved(update):
        weights = by_name(rtsjax.load(first / "checkpoints" / str(update)).params)
        return {k.split("/")[0] for k in weights if not np.array_equal(weights[k], initial[k])}

    assert moved(2) == {"critic", "critic_out"}
    assert moved(3) == {"critic", "critic_out", "encoder", "head_target", "head_style"}

    arguments = *extra, f"init={first}", "init_optimizer=true", "init_heads=false", "seed=1"
    trainer = Trainer(*train_config([*SMALL, *arguments, f"run_dir={second}"]))
    state, source = trainer.first_state(), rtsjax.load(first).params
    adam = state.opt_state[1][0]
    assert adam.count == 3 * 2
    assert adam.nu.max() > 0
    for name, leaf in by_name(source).items():
        if name.endswith("kernel"):
            assert np.array_equal(leaf, by_name(state.params)[name]) != name.startswith("head_")
    assert run(second, f"init={first}", "init_optimizer=true") == 2  # Now `slot` learns too.
    assert "trained the same weights" in capsys.readouterr().err


def test_init_is_verified_once_and_loaded_once(tmp_path, monkeypatch):
    warm_start.save_policy(tmp_path, "first", rtsjax.load("pretrained:orbitwars"))
    init = tmp_path / "policies" / "first"
    hashed, digest = Counter(), hashlib.file_digest
    monkeypatch.setattr(
        hashlib, "file_digest", lambda file, kind: hashed.update([file.name]) or digest(file, kind)
    )
    monkeypatch.setattr(warm_start, "load", load := mock.Mock(wraps=warm_start.load))
    config, env = train_config(["env=orbitwars", f"init={init}", f"run_dir={tmp_path / 'run'}"])
    warm_start.resolve_env_config(config, env)
    warm_start.initial_params(config, env, Network(config.model, "float32", env.spec.heads))
    assert (set(hashed.values()), load.call_count) == ({1}, 1)


def test_a_checkpoint_without_a_policy_is_refused_as_init(tmp_path, capsys):
    with Checkpoints(tmp_path / "other", keep=1) as checkpoints:
        checkpoints.save(0, {"params": {"w": np.ones(2)}}, {"config": {"seed": 0}}, None)
    assert run(tmp_path / "run", f"init={tmp_path / 'other'}") == 2
    assert "does not describe an rtsjax policy" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_goals_are_followed_and_secrets_reach_only_the_critic(tmp_path):
    extra = "goals.only=[a,b]", "goals.order=5", "model.values=each", "model.secrets=true"
    length = f"total_steps={40 * 4 * STEPS}"
    assert run(tmp_path / "run", *BUILDER, *extra, "algo.upgo=0.5", "algo.gamma=0", length) == 0
    first, *_, last = figures(tmp_path / "run")
    assert first["builds_on_goal"] < 0.6 * first["builds_with_goal"]
    assert last["builds_on_goal"] > 0.9 * last["builds_with_goal"] > 0
    assert first["loss/upgo"] != 0
    # Luck is -0.1, 0 or 0.1, so a critic that is not told of it is off by 0.0067 in the square.
    assert last["value_loss/luck"] < 0.001
    assert last["value_loss/rent"] < 0.001 < first["value_loss/rent"]

    policy, env = rtsjax.load(tmp_path / "run"), rtsjax.make("builder")
    view = env.reset(jax.random.split(jax.random.key(0), 8), None)[1]
    told, untold = (policy.act(v, jax.random.key(0)) for v in (view, view._replace(secrets=None)))
    chex.assert_trees_all_equal(told.log_probs, untold.log_probs)
    np.testing.assert_allclose(
        told.component_values["luck"], view.secrets[..., 0, 0] / 10, atol=0.05
    )
    np.testing.assert_allclose(told.value, sum(told.component_values.values()), atol=1e-6)

    agents, out = f"agents=[{tmp_path / 'run'},idle]", tmp_path / "out.json"
    assert evaluate.main(["env=builder", agents, "games=16", "goals.only=[b]", f"out={out}"]) == 0
    stats = json.loads(out.read_text())["stats"]
    assert 16 * 5 >= stats["builds_on_goal"] > 0.9 * stats["builds_with_goal"] > 0

    # Another run may add or drop the critic's extras.
    arguments = "env=builder", f"init={tmp_path / 'run'}", "model.values=total", "algo.games=16"
    trainer = Trainer(*train_config([*arguments, f"run_dir={tmp_path / 'next'}"]))
    chex.assert_trees_all_equal(trainer.initial["slot"], policy.params["slot"])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("algo.freeze=[encodr]", "matches none of"),
        ("algo.freeze=['*']", "no weight to train"),
        ("algo.teacher.kl.start=1", "need teacher=POLICY"),
        ("league.main_share=0.5", "need league=pfsp"),
        ("goals.blank=0", "need goals.file or goals.only"),
        ("env=builder goals.only=[a] algo.reward=win", "need algo.reward=shaped"),
        ("teacher=nowhere init_optimizer=true", "Add init=POLICY"),
        ("teacher=last_best eval.games=2 algo.teacher.heads.size=2", "one of target, style"),
        ("teacher=nowhere", "nowhere does not exist"),
        ("init_heads=false", "Add init=POLICY"),
        ("model.secrets=true", "no features for the critic"),
        ("algo.ownership.weight=2", "need model.ownership=true"),
        ("algo.shaping.rewards=[gold]", "each of algo.shaping.rewards"),
        ("algo.shaping.start=1", "need algo.shaping.rewards"),
        ("goals.only=[a]", "reports no builds"),
    ],
)
def test_a_mistake_is_refused(tmp_path, capsys, mistake, message):
    assert run(tmp_path / "run", *mistake.split()) == 2
    assert message in capsys.readouterr().err


def test_a_kept_policy_stays_until_its_successor_is_whole(tmp_path, eager_policy, monkeypatch):
    def full(draft):
        raise OSError(errno.ENOSPC, "No space left on device")

    old, folder = rtsjax.load(eager_policy), tmp_path / "policies" / "rival"
    new = dataclasses.replace(old, stored=jax.tree.map(np.zeros_like, old.stored))
    warm_start.save_policy(tmp_path, "rival", old)
    with monkeypatch.context() as disk, pytest.raises(rtsjax.UserError, match="No space"):
        disk.setattr(catalog, "publish", full)
        warm_start.save_policy(tmp_path, "rival", new)
    chex.assert_trees_all_equal(rtsjax.load(folder).params, old.params)
    warm_start.save_policy(tmp_path, "rival", new)
    chex.assert_trees_all_equal(rtsjax.load(folder).params, new.params)
    assert len(list((folder / "checkpoints").iterdir())) == 1
