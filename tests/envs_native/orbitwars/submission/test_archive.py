import dataclasses
import json
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import rtsjax
from benchmarks import ladder
from benchmarks.orbitwars.ladder import follow
from benchmarks.orbitwars.submission import compare
from envs_native.orbitwars.agent_files.process import locate
from envs_native.orbitwars.kaggle import episodes
from envs_native.orbitwars.standalone.player import NumpyPolicy, SubmissionPlayer, merged_weights
from envs_native.orbitwars.submission import archive as submission
from envs_native.orbitwars.submission.archive import RUNTIME
from rtsjax import export
from rtsjax.exporting.formats import named_weights
from rtsjax.nets import weights
from rtsjax.portable.quantize import load_weights, save_weights
from rtsjax.training import warm_start

LOADER = """
import json, sys
sys.modules.update(dict.fromkeys(["rtsjax", "envs_native", "jax", "jaxlib", "flax"]))
from kaggle_environments.agent import build_agent
from kaggle_environments.utils import structify
seen = json.load(sys.stdin)
agents = [build_agent(main, {}, "orbit_wars")[0] for main in sys.argv[1:]]
def moves(agent, overage):
    return [agent(structify(one | {"remainingOverageTime": overage}), {}) for one in seen]
print(json.dumps([moves(agent, overage) for overage in (60, 60, 1) for agent in agents]))
"""


@pytest.fixture(scope="module")
def archive(tmp_path_factory, eager_policy):
    path = tmp_path_factory.mktemp("submission") / "plain.tar.gz"
    policy = rtsjax.load(eager_policy)
    found = submission.write_submission(path, policy, fallback=None, quantize=None)
    agreement = found[2].agreement
    assert agreement.same == agreement.decisions > agreement.active > 0
    return path


@pytest.fixture(scope="module")
def adapters(tmp_path_factory, eager_policy):
    """A folder of LoRA runs over `eager_policy`, whose adapters are random."""
    folder, policy = tmp_path_factory.mktemp("adapters"), rtsjax.load(eager_policy)
    for seed, (name, bits) in enumerate({"duel": "nf4", "melee": "nf4", "coarse": "nf3"}.items()):
        lora, normal = weights.Lora(rank=2, quantize=bits), np.random.default_rng(seed).normal
        stored = weights.by_name(weights.add_lora(policy.params, lora, seed))
        for key in (key for key in stored if key.endswith("/b")):
            stored[key] = normal(0, 0.2, stored[key].shape).astype(np.float32)
        config = policy.config | {"lora": dataclasses.asdict(lora), "init": str(eager_policy)}
        tuned = dataclasses.replace(policy, stored=weights.nested(stored), config=config)
        warm_start.save_policy(folder, name, tuned)
    return folder / warm_start.POLICIES


def test_greedy_actions_equal_the_policys_on_ladder_positions(archive, eager_policy, episode):
    found = compare(rtsjax.load(eager_policy), archive, [episode], positions=40)
    assert found.differences == found.wrong_launches == 0
    assert found.decisions > 400 > 10 > found.near_ties
    assert found.launches > 20


@pytest.fixture
def package(archive, patient_policy, tmp_path):
    """The archive's program with the weights of `patient_policy`."""
    [folder] = locate(archive, tmp_path).parent.glob("rtsjax_agent_*")
    named = named_weights(rtsjax.load(patient_policy).params)
    save_weights(folder / "policy.weights.npz", named, "fp32")
    return folder


@pytest.fixture
def patient(package):
    player = SubmissionPlayer(RUNTIME, package)
    player.fallback = NumpyPolicy(RUNTIME, package, "policy")
    return player


def test_a_submission_remembers_each_seat_for_one_game(patient, episode):
    for _ in range(2):
        moves = [[patient.act(seat["observation"]) for seat in step] for step in episode.steps[:11]]
        assert not any(map(any, moves[:10]))
        assert all(moves[10])


def test_the_fallback_remembers_from_when_it_takes_over(patient, episode):
    seen = [step[0]["observation"] for step in episode.steps[:14]]
    seen[3:] = [one | {"remainingOverageTime": 1} for one in seen[3:]]
    for _ in range(2):
        assert [bool(patient.act(one)) for one in seen] == [False] * 13 + [True]


def test_the_adapter_is_that_for_the_players_who_began_the_game(package, episode, replay_dir):
    """The adapter doubles the clock's weight, so its first launch is at step 5 and not 10."""
    a = np.eye(32, 1, dtype=np.float32)
    adapter = {"scale": np.float32(0.5), "slot/a": a, "slot/b": 2 * a.T}
    save_weights(package / "policy.adapter_4.npz", adapter, "fp32")
    player = SubmissionPlayer(RUNTIME, package)
    duel = [step[0]["observation"] for step in episode.steps[:11]]
    melee = episodes.read_episode(replay_dir / "78272267.json.gz").steps[0][0]["observation"]

    def first_launch(game):
        return next(step for step, seen in enumerate(game) if player.act(seen))

    assert first_launch([melee, *duel[1:]]) == 5  # Seats 2 and 3 are gone after the first turn.
    assert first_launch(duel) == 10


def test_a_lora_run_ships_its_base_packed_and_plays_as_folded(package, adapters):
    tuned = rtsjax.load(adapters / "duel")
    assert submission._save(package, "policy", tuned, {}, None) == "nf4"
    shipped = dict(load_weights(package / "policy.weights.npz"))
    np.testing.assert_equal(shipped, named_weights(weights.split_lora(tuned.stored)[0]))
    for loaded in merged_weights(RUNTIME, package, "policy").values():
        np.testing.assert_equal(loaded, [*named_weights(tuned.params).values()])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("adapters.2=duel run={patient}", "adapters.2=duel was trained over other weights"),
        ("adapters.2=duel run={idle}", "adapters.2=duel was trained over other weights"),
        ("adapters.2=duel run=melee", "adapters.2=duel was trained over other weights"),
        ("adapters.4={idle}", "holds no adapter"),
        (
            "adapters.2=duel quantize=int8",
            "lora.quantize=nf4, so its base cannot be stored as int8",
        ),
        (
            "adapters.2=duel adapters.4=coarse",
            "adapters.4=coarse was trained with lora.quantize=nf3",
        ),
        ("adapters.3=duel", "N in adapters.N must be one of 2, 4, not '3'"),
        ("adapters.2=nowhere", "nowhere does not exist"),
        ("adapters.2=", "as adapters.2=RUN"),
        ("adapters=2:duel", "as adapters.2=RUN"),
        ("adapters={{2:duel}} format=orbax", "adapters= is only for format=kaggle"),
        ("search.depth=2 format=stablehlo", "format=stablehlo holds no search"),
    ],
)
def test_an_adapter_that_does_not_fit_is_refused(
    adapters,
    eager_policy,
    patient_policy,
    idle_policy,
    tmp_path,
    monkeypatch,
    capsys,
    keys,
    message,
):
    monkeypatch.chdir(adapters)
    keys = [key.format(patient=patient_policy, idle=idle_policy) for key in keys.split()]
    assert (
        export.main([f"run={eager_policy}", "format=kaggle", f"out={tmp_path / 'x'}", *keys]) == 2
    )
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_two_archives_load_through_kaggle_without_jax(
    archive, eager_policy, idle_policy, adapters, episode, tmp_path, capsys
):
    options = "format=kaggle", "quantize=nf4", "temperature=0.05", f"fallback={idle_policy}"
    runs = {2: adapters / "duel", 4: adapters / "melee"}
    options += tuple(f"adapters.{players}={run}" for players, run in runs.items())
    assert export.main([f"run={eager_policy}", f"out={tmp_path / 'b.tar.gz'}", *options]) == 0
    mains = locate(archive, tmp_path / "a"), locate(tmp_path / "b.tar.gz", tmp_path / "b")
    [manifest] = (tmp_path / "b").glob("*/manifest.json")
    assert json.loads(manifest.read_text())["temperature"] == 0.05
    [plain_weights], [small_weights] = (tmp_path.glob(f"{x}/*/policy.weights.npz") for x in "ab")
    assert small_weights.stat().st_size < plain_weights.stat().st_size

    report = capsys.readouterr().out
    assert "differ from the env's defaults: env.episode_steps=60\n" in report
    for players, loaded in merged_weights(RUNTIME, manifest.parent, "policy").items():
        checkpoint = runs[players] / "checkpoints" / "0"
        assert f"Adapter for {players} players: {checkpoint}, at temperature 0.05." in report
        trial = rf"Trial game of {players} players: it (won|lost) against starter in \d+ turns, "
        assert re.search(trial + r"with \d+ launches.\nAgreement in it: 100.00% of", report)
        folded = named_weights(rtsjax.load(runs[players]).params)
        np.testing.assert_equal(loaded, [*folded.values()])

    seen = json.dumps([step[1]["observation"] for step in episode.steps[:70:10]])
    command = [sys.executable, "-c", LOADER, *mains]
    said = subprocess.check_output(command, input=seen, text=True, cwd=tmp_path)
    plain, small, plain_again, small_again, plain_late, small_late = json.loads(
        said.splitlines()[-1]
    )
    assert any(plain) and any(small)
    assert plain == plain_again == plain_late != small == small_again
    assert not any(small_late)


def test_a_submission_over_the_limit_leaves_nothing(eager_policy, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(submission, "LIMIT", 1000)
    monkeypatch.delattr(submission, "trace")  # It is refused before the slow work.
    assert export.main([f"run={eager_policy}", "format=kaggle", f"out={tmp_path / 'big'}"]) == 2
    assert "Choose fewer bits with quantize=" in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


def test_a_failed_trial_game_leaves_nothing(eager_policy, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(submission, "MAIN", "import no_such_module")
    monkeypatch.setattr(submission, "trace", lambda *_: SimpleNamespace(save=lambda path: None))
    assert export.main([f"run={eager_policy}", "format=kaggle", f"out={tmp_path / 'bad'}"]) == 2
    assert "failed its trial game: ModuleNotFoundError" in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


def test_launches_are_followed_to_their_end():
    planets = [[[0, 0, 20, 50, 1, 9, 1], [1, -1, 20, 60, 1, 9, 1]]] * 30
    ends = [follow(planets, [0, angle, 1]) for angle in (np.pi / 2, 0, np.pi, -np.pi / 2)]
    assert ends == [1, "sun", "edge", None]


@pytest.mark.slow
def test_the_ladder_benchmark_plays_in_kaggles_engine(archive, tmp_path, capsys):
    (bot := tmp_path / "late.py").write_text(
        "def agent(obs):\n    return 1 / (obs.step - 58) and []"
    )
    options = f"submission={archive}", f"opponent={bot}", "games=1", "episode_steps=60"
    assert ladder.main(options) == 1
    said = capsys.readouterr().out
    assert "seat 1: ERROR ZeroDivisionError" in said  # In the last turn, where DONE hides it.
    assert "sun 0.00%, edge 0.00%" in said
    assert float(re.search(r"target ([\d.]+)%", said)[1]) > 80  # New comets take a few.
