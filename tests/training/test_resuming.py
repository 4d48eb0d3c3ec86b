"""A run goes on as it was: with its keys, its schedules and its history."""

import dataclasses
import itertools

import pytest
import yaml
from toy_runs import STEPS, figures, run, saved

from rtsjax import train
from rtsjax.autoencoder.presets import configure
from rtsjax.base.errors import UserError
from rtsjax.imitation.presets import imitate_config
from rtsjax.store.run import open_run
from rtsjax.training.pace import Pace
from rtsjax.training.presets import train_config

pytestmark = pytest.mark.usefixtures("toy_configs", "traced_once")


@pytest.fixture
def begin(tmp_path):
    """Store the config of a run that has logged an update. Returns it, and what resumes it."""
    folder = tmp_path / "run"

    def begin(*arguments, configure=train_config):
        config, _ = configure([*arguments, f"run_dir={folder}"])
        with open_run(folder, dataclasses.asdict(config), ()):
            (folder / "metrics.jsonl").write_text('{"update": 1}\n')
        return config, lambda *more: configure([*more, f"run_dir={folder}"], resume=True)[0]

    return begin


def test_kept_checkpoints_and_the_length_outlive_a_resume_without_their_keys(tmp_path):
    keys = "checkpoint.keep=50", "checkpoint.every_updates=1", f"total_steps={3 * STEPS}"
    assert run(tmp_path, *keys, "levels.pool=2", "max_minutes=0.000001") == 0
    for _ in range(3):  # Each makes one update, until the run is over.
        assert train.main([f"run_dir={tmp_path}"]) == 0
    assert saved(tmp_path) == [1, 2, 3]


@pytest.mark.parametrize(
    ("configure", "keys"),
    [
        (train_config, "env=orbitwars algo=impala algo.lag=2 eval.every_updates=5 env.targets=3"),
        (train_config, "env=orbitwars scale=gpu log.tensorboard=true temperature=0 seed=4"),
        (train_config, "env=ladder env.turns=4 algo.learning_rate.start=0.1"),
        (train_config, "env=orbitwars init=pretrained:orbitwars teacher=last_best lora.rank=2"),
        (imitate_config, "env=marksman data=idle held_out.every_updates=3 max_minutes=2"),
        (configure, "env=mapped checkpoint.keep=7 games=3 total_steps=5"),
    ],
)
def test_any_key_that_is_left_out_keeps_its_value(begin, configure, keys):
    first, again = begin(*keys.split(), configure=configure)
    for count in range(len(keys.split()) + 1):
        assert again(*keys.split()[:count]) == first
        assert again(*keys.split()[count:]) == first


def test_what_belongs_to_one_start_is_not_kept(begin):
    _, again = begin("env=toy", "total_steps=9", "max_minutes=5", "profile=trace", "devices=999")
    assert (again().profile, again().devices, again().max_minutes) == (None, None, 5)
    assert again("total_steps=20").max_minutes is None
    assert again("max_minutes=1").total_steps == 9


def test_a_later_releases_presets_do_not_reach_a_stored_run(begin, tmp_path):
    _, again = begin("env=orbitwars")
    file = tmp_path / "run" / "config.yaml"
    stored = yaml.safe_load(file.read_text())
    del stored["temperature"], stored["given"]
    stored["scale"]["total_steps"], stored["algo"]["games"] = 700_000, 32
    file.write_text(yaml.safe_dump(stored))
    config = again("env=orbitwars")
    assert (config.scale.total_steps, config.algo.games, config.temperature) == (700_000, 32, 1)


def test_another_preset_is_a_change_and_so_is_an_edit_of_the_users_file(
    begin, tmp_path, monkeypatch
):
    (tmp_path / "env").mkdir()
    file, text = tmp_path / "env" / "orbitwars.yaml", "# @package _global_\nseed: 1\ntotal_steps: "
    file.write_text(f"{text}100")
    monkeypatch.setenv("RTSJAX_CONFIGS", str(tmp_path))
    _, again = begin("env=orbitwars", "algo=impala", "seed=2")
    assert (again("algo=ppo").algo.lag, again("algo=ppo").algo.surrogate) == (0, "clipped")
    file.write_text(f"{text}200")
    assert (again().total_steps, again().seed, again().algo.lag) == (200, 2, 1)


def test_without_a_record_of_its_keys_a_run_keeps_its_values_against_a_file(
    begin, tmp_path, monkeypatch
):
    (tmp_path / "env").mkdir()
    (tmp_path / "env" / "orbitwars.yaml").write_text("# @package _global_\ncheckpoint: {keep: 3}")
    monkeypatch.setenv("RTSJAX_CONFIGS", str(tmp_path))
    _, again = begin("env=orbitwars", "checkpoint.keep=50")
    file = tmp_path / "run" / "config.yaml"
    stored = yaml.safe_load(file.read_text())
    del stored["given"]
    file.write_text(yaml.safe_dump(stored))
    assert again().checkpoint.keep == 50
    assert "checkpoint.keep" in again().given


def test_a_lobby_does_not_reopen_without_its_password(begin):
    _, again = begin("env=guarded", "env.lobby.serve=true", "env.lobby.password=007")
    with pytest.raises(UserError, match=r"env\.lobby\.password, which is not stored"):
        again()
    assert again("env.lobby.password=007").env["lobby"]["password"] == "007"
    assert again("env.lobby.password=").env["lobby"]["password"] == ""


def test_another_commands_run_is_named_and_a_benchmark_reads_no_run(begin, tmp_path):
    _, again = begin("env=marksman", "seed=3")
    with pytest.raises(UserError, match="a run of another command"):
        imitate_config(["data=idle", f"run_dir={tmp_path / 'run'}"], resume=True)
    assert again().seed == 3
    assert train_config(["env=marksman", f"run_dir={tmp_path / 'run'}"])[0].seed == 0


def test_our_stages_fine_tune_gently_too():
    keys = "env=openfront_engine", "init=pretrained:orbitwars", "algo.games=4096"
    config, _ = train_config(keys)
    assert [stage.learning_rate for stage in config.curriculum.stages] == [3e-4] * 9 + [2e-4] * 2


def test_a_long_run_that_had_cooled_down_warms_up_again_without_a_jump():
    pace = Pace()
    positions = [pace.read((update + 0.5) / 1000, update) for update in range(1000)]
    pace = pace.stretched(0.5, 1000)
    positions += [pace.read((update + 0.5) / 2000, update) for update in range(1000, 2000)]
    assert max(abs(b - a) for a, b in itertools.pairwise(positions)) < 0.00101
    assert min(positions[1000:]) == pytest.approx(0.91, abs=1e-3)  # 1 - 0.1 x 900 / 1000
    assert positions[-1] == pytest.approx(1, abs=1e-3)


@pytest.mark.slow
def test_an_exploiter_that_is_reset_begins_its_schedules_again(tmp_path):
    league = "league=pfsp", "league.league_exploiters=0", "league.main_share=0"
    phases = "league.phase_updates=2", "league.threshold=1", "algo.learning_rate.warmup=0"
    run(tmp_path, *league, *phases, f"total_steps={6 * STEPS}")
    # It is reset when 6, 4 and 2 updates are left, and each schedule spans those.
    expected = [11 / 12, 9 / 12, 7 / 8, 5 / 8, 3 / 4, 1 / 4]
    rates = [row["learning_rate"] / 0.02 for row in figures(tmp_path)]
    assert rates == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("keys", "rate", "entropy"),
    [
        ("", 3e-4 / 4, 0.003),  # Its minibatches have 128 steps, and the source's had 2,048.
        ("algo.minibatches=4", 3e-4 / 2, 0.003),
        ("algo.games=8192", 3e-4, 0.003),
        ("scale=gpu model=pooled", 3e-4, 0.003),
        ("league=distar", 1e-5, 1e-4),
        ("algo.learning_rate.start=0.01 algo.entropy.start=0.02", 0.01, 0.02),
        ("init_heads=false", 0.01, 0.015),
    ],
)
def test_trained_weights_start_gently_unless_the_user_says_otherwise(keys, rate, entropy):
    config, _ = train_config(["env=orbitwars", "init=pretrained:orbitwars", *keys.split()])
    assert (config.algo.learning_rate.start, config.algo.entropy.start) == (rate, entropy)
    fresh = keys == "init_heads=false"
    assert config.algo.shaping.start == config.algo.ownership.credit.start == fresh


@pytest.mark.parametrize("key", ["algo.games", "algo.rollout", "algo.minibatches"])
@pytest.mark.parametrize("value", ["0", "-4", "many", "null"])
def test_a_fine_tuning_batch_that_is_no_size_is_refused_by_name(key, value):
    with pytest.raises(UserError, match=key):
        train_config(["env=orbitwars", "init=pretrained:orbitwars", f"{key}={value}"])


def test_a_schedule_of_trained_weights_starts_at_the_end_that_is_given():
    config, _ = train_config(["env=orbitwars", "init=pretrained:orbitwars", "algo.shaping.end=0.5"])
    assert config.algo.shaping.start == 0.5
