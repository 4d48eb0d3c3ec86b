"""The pretrain command on a toy map, and policies that take its encoder."""

import json
import re
import shutil
from pathlib import Path

import jax
import mapped
import numpy as np
import pytest
import toy_runs

import rtsjax
from rtsjax import pretrain, train
from rtsjax.autoencoder import dataset
from rtsjax.base.errors import UserError
from rtsjax.env import observation_shapes
from rtsjax.nets.network import Network
from rtsjax.store.catalog import find_checkpoint
from rtsjax.store.checkpoints import read_item
from rtsjax.store.metrics import read_metrics
from rtsjax.tiles import Footage
from rtsjax.training import warm_start
from rtsjax.training.presets import train_config

SMALL = [
    *("env=mapped", "games=4", "snapshots=8", "held_out.games=1", "pool=20000", "devices=2"),
    *("algo.batch=128", "algo.gradient_steps=50", "total_steps=64000"),
]
POLICY = [*toy_runs.SMALL, "env=mapped", "devices=1", "total_steps=384"]


@pytest.fixture(scope="module", autouse=True)
def configs():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RTSJAX_CONFIGS", str(Path(mapped.__file__).parent))
        yield


@pytest.fixture(scope="module")
def run(tmp_path_factory, optimised):
    """Paused after its first update, and resumed with a game that can no longer be played."""
    folder = tmp_path_factory.mktemp("auto encoder")
    traced = f"profile={folder}/trace", "deterministic=true"
    assert pretrain.main([*SMALL, f"run_dir={folder}", "max_minutes=1e-6", *traced]) == 0
    assert len(read_metrics(folder)) == len([*folder.rglob("*.xplane.pb")]) == 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mapped.Mapped, "generate_footage", lambda *_: pytest.fail("Played again."))
        assert pretrain.main([*SMALL, f"run_dir={folder}"]) == 0
    return folder


def weights(run):
    return read_item(find_checkpoint(run), "params")["autoencoder"]


def test_it_resumes_and_learns_the_borders_of_a_held_out_game(run):
    rows = read_metrics(run)
    assert [row["update"] for row in rows] == [*range(1, 11)]
    assert rows[-1]["accuracy/border"] > 0.2  # Chance is 1 in 1000.
    assert "Accuracy" in (run / "curves.svg").read_text()
    assert len([*(run / "snapshots").iterdir()]) == 4


def test_scoring_plays_new_games_and_reports_each_map(run, tmp_path, capsys, monkeypatch):
    seeds, play = [], mapped.Mapped.generate_footage
    spy = lambda env, seed, count: seeds.append(seed) or play(env, seed, count)  # noqa: E731
    monkeypatch.setattr(mapped.Mapped, "generate_footage", spy)
    out = tmp_path / "score.json"
    arguments = ["env=mapped", f"run={run}", "snapshots=2", f"out={out}"]
    assert pretrain.main(arguments) == 0
    report = json.loads(out.read_text())
    results = report["results"]
    assert len(seeds) == 3 and not set(seeds) & {0, 1, 2, 3} and report["env"]["turns"] == 7
    assert {name: each["games"] for name, each in results.items()} == {"a": 2, "b": 1, "all": 3}
    assert results["all"]["players_per_game"] == 40
    assert f"{results['all']['accuracy/border']:.2%}" in capsys.readouterr().out
    assert pretrain.main(arguments) == 2 and "already exists" in capsys.readouterr().err


def test_bad_files_are_named_and_skipped_and_copies_count_once(run, tmp_path, capsys):
    good = sorted((run / "snapshots").iterdir())[0]
    with np.load(good) as file:
        fields = dict(file)
    flaws = {
        "newer": {"format_version": 2},
        "foreign": {"game": "chess"},
        "pickled": {"tiles": np.array([{}])},
        "ragged": {"tiles": fields["tiles"][:, :60]},
        "unknown": {"tiles": fields["tiles"] + 9000},
    }
    for name, change in flaws.items():
        np.savez(tmp_path / f"{name}.npz", **fields | change)
    (tmp_path / "cut.npz").write_bytes(good.read_bytes()[:500])
    (tmp_path / "game.json").write_text("{}")
    for name in ("one.npz", "copy.npz"):
        shutil.copy(good, tmp_path / name)
    assert pretrain.main(["env=mapped", f"run={run}", f"data={tmp_path}"]) == 0
    out, err = capsys.readouterr()
    assert out.splitlines()[2].split() == ["games", "1", "1"]
    assert re.match(r"Scoring .*/checkpoints/\d+\.\n", out)
    assert all(f"{name}." in err for name in (*flaws, "cut", "game")) and "Upgrade" in err
    assert pretrain.main([*SMALL, f"run_dir={tmp_path / '.run'}", f"data={tmp_path}"]) == 2
    assert "2 readable games" in capsys.readouterr().err


def test_snapshots_past_the_limit_are_neither_written_nor_read(run, tmp_path, monkeypatch):
    spec, path = mapped.Mapped(tiles=True).spec, next((run / "snapshots").iterdir())
    monkeypatch.setattr(dataset, "MAX_BYTES", 1000)
    with pytest.raises(UserError, match="the limit is"):
        dataset.read(path, spec)
    with pytest.raises(UserError, match="Lower `snapshots`"):
        dataset.write(tmp_path / "big.npz", Footage("a", mapped.countries(0, 1)), spec)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "env=NAME"),
        (["env=toy"], "gives no snapshots"),
        (["env=mapped", "games=1"], "games must be from 2 to"),
        (["env=mapped", "data=nowhere"], "data=nowhere does not exist"),
        (["env=mapped", "algo.batch=3", "devices=2"], "multiple of devices"),
        (["env=mapped", "run=nowhere"], "does not exist"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(
    arguments, said, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert pretrain.main(arguments) == 2
    assert said in capsys.readouterr().err and not [*tmp_path.iterdir()]


@pytest.fixture(scope="module")
def frozen(run, tmp_path_factory):
    jax.config.update("jax_disable_most_optimizations", True)
    folder = tmp_path_factory.mktemp("policy")
    keys = ["env.tiles=true", f"autoencoder={run}", "algo.freeze=[autoencoder]"]
    assert train.main([*POLICY, *keys, f"run_dir={folder}"]) == 0
    return folder


@pytest.mark.slow
def test_a_frozen_encoder_stays_as_it_was_and_the_policy_learns_to_read_it(run, frozen):
    params = rtsjax.load(frozen).params
    np.testing.assert_equal(params["autoencoder"], weights(run))
    assert params["grid"]["latent"]["kernel"].any()  # It begins at zero.


@pytest.mark.slow
def test_an_encoder_that_is_not_frozen_gets_a_gradient(frozen):
    policy = rtsjax.load(frozen)
    shapes = observation_shapes(policy.make_env())
    view = jax.tree.map(lambda leaf: np.ones(leaf.shape, leaf.dtype), shapes)
    view, action = view._replace(owner=0 * view.owner), np.zeros((1, 2, 1, 2), np.int32)

    def value(params, view):
        return policy.network.score(params, view, action).value.sum()

    slopes = jax.jit(jax.grad(value))(policy.params, view)["autoencoder"]
    assert all(leaf.any() for leaf in jax.tree.leaves(slopes))
    with pytest.raises(UserError, match=r"Add env\.tiles=true"):
        jax.eval_shape(value, policy.params, view._replace(tiles=None))


@pytest.mark.slow
def test_missing_keys_and_wrong_runs_are_named(run, frozen, tmp_path):
    for keys, said in [
        ([f"autoencoder={run}"], r"autoencoder= needs .* Add env\.tiles=true"),
        ([f"init={frozen}"], r"reads the map's tiles\. Add env\.tiles=true"),
        (["env.tiles=true", f"autoencoder={frozen}"], "holds no autoencoder"),
    ]:
        config, env = train_config([*POLICY, *keys, f"run_dir={tmp_path}"])
        with pytest.raises(UserError, match=said):
            warm_start.initial_params(config, env, Network(config.model, "float32", env.spec.heads))


def test_the_contract_wants_tiles_that_cover_the_grid():
    class Short(mapped.Mapped):
        def _observe(self, state):
            view = super()._observe(state)
            return view._replace(tiles=view.tiles[..., :8])

    with pytest.raises(UserError, match=r"observation\.tiles must be uint16\[\d+, 2, 16, 16\]"):
        rtsjax.check_env(Short(tiles=True), games=2, max_steps=6)
