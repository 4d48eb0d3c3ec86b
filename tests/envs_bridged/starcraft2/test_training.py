"""The framework's commands, through the stand-in. They test plumbing, not play."""

import json
import time

import jax
import numpy as np
import optax
import psutil
import pytest
from s2clientprotocol.raw_pb2 import ActionRawUnitCommand as Command

import rtsjax
from envs_bridged.starcraft2 import actions
from rtsjax import evaluate, imitate, play, train
from rtsjax.imitation.presets import imitate_config
from rtsjax.learn import losses
from rtsjax.learn.targets import Batch
from rtsjax.nets.network import Network
from rtsjax.store.metrics import read_metrics
from rtsjax.training.presets import train_config

SMALL = ("env=starcraft2", "model=distar_tiny", "env.entities=24", "env.cell=16", "devices=1")
SHORT = ("algo.games=1", "algo.rollout=8", "algo.sequence=8", "algo.minibatches=1")


def dropping(game, command, arguments, after=10):
    """Run a command, and have the game drop its connection once, after so many steps."""
    (game.root / "drop").write_text(str(after))
    assert command.main(arguments) == 0
    assert not (game.root / "drop").exists()
    deadline = time.monotonic() + 10  # A lost worker's games are reaped by the system.
    while any(map(psutil.pid_exists, game.pids())):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def learned(run, updates):
    rows = read_metrics(run)
    assert len(rows) == updates and sum(row["engine_restarts"] for row in rows) == 1
    assert all(np.isfinite(row["loss"]) for row in rows) and rows[-1]["grad_norm"] > 0
    assert len({row["param_norm"] for row in rows}) > 2
    assert sum(row["games"] for row in rows) > 1 and rows[-1]["orders"] > 0
    return rows


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    return tmp_path_factory.mktemp("clone") / "run"


@pytest.fixture
def cloned(game, clone, capture_dir):
    if not clone.exists():
        data = ",".join(map(str, sorted(capture_dir.glob("*.SC2Replay"))))
        arguments = [*SMALL, *SHORT, "algo.accumulation=1", f"data=[{data}]", "workers=1"]
        dropping(game, imitate, [*arguments, f"run_dir={clone}", "total_steps=240"], after=1)
    return clone


@pytest.mark.slow
def test_imitation_learns_and_outlasts_a_dropped_connection(cloned):
    rows, data = read_metrics(cloned), json.loads((cloned / "data.json").read_text())
    assert rows[-1]["loss/cloning"] < rows[0]["loss/cloning"] - 1
    assert (len(data["games"]), data["moves"], data["inexpressible"], data["skipped"]) == (
        2,
        12,
        2,
        [],
    )
    goal = next(iter(json.loads((cloned / "goals.json").read_text())["goals"].values()))
    assert goal == {
        **{"order": ["Barracks"], "built": ["Barracks"], "places": [[6, 4]]},
        **{"steps": 16, "situation": "kairosjunction/TvT"},  # Its last observation is at loop 350.
    }


@pytest.mark.slow
def test_a_clone_has_learned_to_read_its_goal(cloned):
    assert np.any(rtsjax.load(cloned).params["encoder"]["goal"]["kernel"])  # It began at zero.


@pytest.mark.slow
def test_it_trains_against_the_ai_and_outlasts_a_dropped_connection(game, tmp_path):
    z = {"KairosJunction": {"terranzerg": {"2095": [[[4], [4], [0], 4480]]}}}  # A barracks.
    (goals := tmp_path / "z.json").write_text(json.dumps(z))
    arguments = [*SMALL, *SHORT, "env.opponents=[easy,hard]", "total_steps=64"]
    arguments += ["env.races=[terran]", "env.ai_races=[zerg]", f"goals.file={goals}"]
    dropping(game, train, [*arguments, f"run_dir={tmp_path / 'run'}"])
    rows = learned(tmp_path / "run", 8)
    assert rows[-1]["lag"] == 0 and sum(row["builds_on_goal"] for row in rows) > 0


@pytest.mark.slow
def test_a_league_starts_from_the_clone_with_its_tables_and_goals(game, cloned, tmp_path):
    arguments = [*SMALL, "league=distar", *SHORT, f"init={cloned}", f"teacher={cloned}"]
    arguments += ["league.main_exploiters=1", "league.phase_updates=3", "algo.critic_warmup=1"]
    arguments += ["env.races=[terran]", f"goals.file={cloned / 'goals.json'}", "goals.blank=0"]
    arguments += ["env.maps=[AncientCisternAIE,KairosJunctionLE]"]  # The first is of another patch.
    dropping(game, train, [*arguments, "total_steps=96", f"run_dir={tmp_path}"], after=15)
    rows = learned(tmp_path, 12)
    assert {row["league/learner"] for row in rows} == {0, 1} and "loss/upgo" in rows[0]
    assert sum(row["builds_on_goal"] for row in rows) > 0 and "teacher_kl/units" in rows[0]
    assert any("server_ports" in each for each in game.requests("join_game"))
    assert (
        rtsjax.load(tmp_path).config["env"]["tables"] == rtsjax.load(cloned).config["env"]["tables"]
    )


@pytest.mark.slow
def test_it_is_evaluated_with_replays_and_plays_a_human(game, cloned, tmp_path, capsys):
    arguments = ["env=starcraft2", f"agents=[{cloned},very_hard]", "games=2"]
    assert evaluate.main([*arguments, f"replays={tmp_path}", f"out={tmp_path / 'a.json'}"]) == 0
    assert json.loads((tmp_path / "a.json").read_text())["results"][0]["wins"] == 2
    assert (tmp_path / "game_0001.SC2Replay").read_bytes().endswith(b"by loop 400")

    out, arguments = tmp_path / "live.SC2Replay", ["env=starcraft2", f"agent={cloned}"]
    steps = len(game.requests("step"))
    assert play.main([*arguments, "env.lobby.serve=true", "env.lobby.race=zerg", f"out={out}"]) == 0
    assert "Victory for the agent" in capsys.readouterr().out and out.exists()
    assert game.requests("create_game")[-1]["realtime"] and len(game.requests("step")) == steps
    assert [*map(game.requests("join_game")[-1].get, ("player_name", "race"))] == ["Human", "Zerg"]
    assert play.main([*arguments, "server=127.0.0.1:1", "slot=1"]) == 2
    assert play.main([*arguments, "server=127.0.0.1:1"]) == 2
    assert "no use for slot" in (said := capsys.readouterr().err) and "Name the opponent" in said


@pytest.mark.slow
def test_it_keeps_the_contract(game):
    env = rtsjax.make(
        "starcraft2", entities=16, cell=16, engines={"workers": 1, "own_process": False}
    )
    env.spec = type(env.spec)(**vars(env.spec) | {"bots": ("random", "very_easy")})
    rtsjax.check_env(env, games=2)


def test_distars_league_is_one_learner_with_three_games(game):
    config, env = train_config(["env=starcraft2", "league=distar"])
    assert len(config.league.learners) * config.algo.games * env.spec.players == 6  # Processes.
    steps = config.league.phase_updates * config.algo.games * config.algo.rollout
    assert steps == pytest.approx(4e8)


def test_an_accelerator_does_not_scale_up_the_number_of_games(monkeypatch):
    usual = train_config(["env=starcraft2"])[0].algo.games
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert train_config(["env=starcraft2"])[0].algo.games == usual


@pytest.mark.slow
def test_the_six_heads_memorise_demonstrations(capture, game_data, observed):
    """Eight observations of one map, told apart by the command before."""
    config, env = imitate_config([*SMALL, "data=a"])
    spec, rng = rtsjax.make("starcraft2", tables=game_data.tables).spec, np.random.default_rng(0)
    (observer, view), views, shown = observed(entities=24, cell=16), [], []
    for number, ability in enumerate([524, 319, 23, 16, 295, 3665, 321, 1]):
        tags, aims = (
            observer.shown.tags,
            {"target_unit_tag": int(rng.choice(observer.shown.tags[13:]))},
        )
        if ability in (319, 16, 321):
            aims = {"target_world_space_pos": {"x": 28 + 4 * number, "y": 140 - 3 * number}}
        chosen = rng.choice(tags[:13], 1 + number % 4, replace=False).tolist()
        fields = {"unit_tags": chosen, "queue_command": number % 3 == 0}
        command = Command(ability_id=ability, **fields, **({} if ability in (524, 3665) else aims))
        views.append(view)
        shown.append(actions.encode(observer, command, int(rng.integers(1, 129))))
        actions.remember(observer, shown[-1])
        view = observer.observe(capture("observation").observation)
    frame = {name: np.stack([each[name] for each in views])[:, None] for name in view}
    frame |= {"seated": np.ones((8, 1, 1), bool), "acts": np.ones((8, 1, 1), bool)}
    frame |= {"candidates": np.tile(np.arange(1, 25)[:, None], (8, 1, 1, 1))}
    frame |= {"pairs": np.zeros((8, 1, 24, 1, 0), "f")}
    env.spec = spec
    seen, action = (
        env.observe(frame, np.ones(8, bool))._replace(first=np.ones((8, 1), bool)),
        np.stack(shown)[:, None, None],
    )

    network, none = (
        Network(config.model, "float32", spec.heads, spec.rewards),
        np.zeros((8, 1), "f"),
    )
    seen, action = jax.device_put((seen, action))
    batch = Batch(seen, action, None, none == 0, None, none, none, None)
    adam, params = optax.adam(5e-3), network.initial_params(0, seen)

    def loss(params):
        output = network.score(params, seen, action)
        return losses.loss(config.algo, output, batch, losses.count(batch), 0, spec.heads)[0]

    @jax.jit
    def sgd_step(params, opt_state):
        updates, opt_state = adam.update(jax.grad(loss)(params), opt_state)
        return optax.apply_updates(params, updates), opt_state

    act, opt_state = jax.jit(network.act), adam.init(params)
    for _ in range(12):
        for _ in range(50):
            params, opt_state = sgd_step(params, opt_state)
        greedy = act(params, seen, jax.random.split(jax.random.key(0), 8), 0.0)
        if (greedy.action == action).all():
            break
    np.testing.assert_array_equal(greedy.action, action)
    assert all(used.any() for used in greedy.used.values()) and len(greedy.used) == 6
