"""The client and the engine, against the stand-in."""

import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import psutil
import pytest

from envs_bridged.starcraft2 import actions, client, features, install, session, tools
from envs_bridged.starcraft2.engine import BOTS
from rtsjax import make, replay, train
from rtsjax.base.errors import EngineError, UserError

from .server import BARRACKS, LOOPS

REPLAY = "zvz_5.0.8_berlingrad.SC2Replay"


@pytest.fixture
def playing(game):
    """An env's engine, started, in this process."""
    with ExitStack() as stack:

        def start(**settings):
            engine = make("starcraft2", **{"entities": 32, "cell": 8} | settings).engine()
            for file in (game.root / "log").iterdir():
                file.unlink()
            stack.enter_context(closing(engine)).start()
            return engine

        yield start


def begin(engine, *bots, seed=0):
    numbers = [BOTS.index(bot) if bot else -1 for bot in bots or [None] * engine.seats]
    return engine.reset({"seed": seed, "token": 0, "bots": numbers})


def order(engine, delay, name="none"):
    """To the first unit, at the first block."""
    action = actions.idle(next(iter(engine.agents.values())).observer, delay)
    action[[actions.TYPE, 3]] = engine.tables["commands"].index(name), name != "none"
    return action


def step(engine, *orders):
    return engine.step({"action": np.stack(orders)[:, None]})


def test_without_the_game_training_names_sc2path(monkeypatch, tmp_path, capsys):
    monkeypatch.delenv("SC2PATH", raising=False)
    for _ in range(2):
        assert train.main(["env=starcraft2", f"run_dir={tmp_path / 'run'}"]) == 2
        said = capsys.readouterr().err
        assert "SC2PATH" in said and said.count("\n") == 1 and not (tmp_path / "run").exists()
        monkeypatch.setenv("SC2PATH", str(tmp_path))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"maps": ["Atlantis"]}, "no map 'Atlantis' .* It has: AncientCisternAIE, Broken"),
        ({"maps": ["broken"]}, "refused create_game: InvalidMapData. Not a map."),
        ({"maps": []}, "number of env.maps"),
        ({"races": ["orc"]}, "env.races.0 must be one of terran, zerg, protoss"),
        ({"opponents": ["elite"]}, "env.opponents.0 must be one of .* cheat_insane"),
        ({"opponents": ["policy", "easy"]}, "goes with no other"),
        ({"entities": 513}, "env.entities must be from 2 to 512"),
        ({"minutes": 400}, "env.minutes must be from 0.01 to 389"),
        ({"tables": {"units": ["a"]}}, "env.tables is filled in by a run"),
        ({"lobby": {"servers": ["ws://a:1/b"]}}, "must look like 127.0.0.1:5000"),
    ],
)
def test_mistakes_are_named(game, settings, message):
    with pytest.raises(UserError, match=message):
        make("starcraft2", **settings).check()


def test_an_engine_that_never_started_can_be_closed(game):
    make("starcraft2").engine().close()


def test_the_newest_build_is_launched_on_loopback_and_ends_with_its_client(game):
    with closing(client.Client([], 30)) as own:
        assert own.status == "launched"
        with pytest.raises(EngineError, match="refused step while launched: Not supported"):
            own.ask("step", count=1)
    (launch,) = game.requests("launch")
    assert (launch["build"], launch["listen"], launch["dataVersion"]) == (
        "90000",
        "127.0.0.1",
        None,
    )
    assert not Path(launch["tempDir"]).exists()
    assert game.requests("quit") and not any(map(psutil.pid_exists, game.pids()))
    with pytest.raises(UserError, match=r"needs build 5 of the game, .* only 9999, 86383, 90000"):
        install.program(install.Version(5))
    (game.root / "crash").touch()
    with pytest.raises(EngineError, match=r"ended as it started\. No graphics here"):
        client.Client([], 30)


def test_each_of_the_ten_levels_is_played_and_the_process_renewed(game, playing):
    engine = playing(
        opponents=["easy"], races=["zerg"], ai_races=["protoss"], replays=str(game.root / "kept")
    )
    for seed, level in enumerate((*session.LEVELS, "easy")):
        engine.opponents = [level]
        frame = begin(engine, seed=seed)
        assert engine.situations[frame["situation"].item()] == "kairosjunction/ZvP"
        assert not frame["secrets"].any()
        if seed % 2:  # The others are dropped while under way.
            while not step(engine, order(engine, 128))["terminated"]:
                pass
    games = game.requests("create_game")
    assert [each["player_setup"][1]["difficulty"] for each in games] == [
        *("VeryEasy", "Easy", "Medium", "MediumHard", "Hard", "Harder", "VeryHard"),
        *("CheatVision", "CheatMoney", "CheatInsane", "Easy"),
    ]
    assert [each["random_seed"] for each in games] == [*range(11)] and len(game.logs()) == 2
    assert len([*(game.root / "kept").glob("*.SC2Replay")]) == 5


def test_errors_are_play_and_the_stub_keeps_the_last_frame(game, playing):
    engine = playing(opponents=["easy"], races=["terran"])
    failed = features.seat_names(engine.tables).index("last_failed")
    begin(engine)
    depot, move = "SupplyDepot@TerranBuild.1:point", "Move@GeneralMove.0:point"
    for name, fails in ((depot, 1), ("SCV@CommandCenterTrain.0", 0), (move, 1), ("none", 0)):
        frame = step(engine, order(engine, 56, name))
        assert frame["stats/orders_failed"] == frame["seats"][0, 0, failed] == fails
        assert frame["elapsed"] == pytest.approx([2.5])
    assert [each["count"] for each in game.requests("step")] == [56] * 4
    before, last = (step(engine, order(engine, 100)) for _ in range(2))
    assert not before["terminated"] and last["terminated"]
    assert (last["reward"].item(), last["place"].item()) == (1, 1)
    np.testing.assert_array_equal(last["entities"], before["entities"])
    assert last["elapsed"] == pytest.approx([76 / 22.4])

    begin(engine)
    engine.session.clients[0].ask("step", count=LOOPS)  # It ends, and nobody has looked.
    last = step(engine, order(engine, 1, move))
    assert last["terminated"] and (last["reward"].item(), last["place"].item()) == (0, 2)


def test_two_agents_keep_their_own_delays_and_see_each_others_secrets(game, playing):
    engine = playing(races=["terran"], maps=["KingsCoveLE", "newrepugnancyle.sc2map"])
    for seed in (0, 1):
        frame, turns, built = begin(engine, seed=seed), [], []
        assert frame["grid"].shape[1:3] == (22, 23)  # Room for 176 by 176, and 184 by 144.
        minerals = np.expm1(4 * np.array([frame[key][:, 0, 0] for key in ("seats", "secrets")]))
        np.testing.assert_allclose(minerals, [[50, 1050], [1050, 50]], rtol=1e-4)
        while not frame["terminated"].any():
            frame = step(engine, order(engine, 90), order(engine, 120, "Stop@Stop.0"))
            turns.append((engine.session.loop, *frame["acts"][:, 0]))
            assert (frame["waiting"] != frame["acts"][:, 0]).all()
            built += [(engine.session.loop, *frame["built"])] * bool(frame["built"].any())
        assert turns[:-1] == [
            (90, 1, 0),
            (120, 0, 1),
            (180, 1, 0),
            (240, 0, 1),
            (270, 1, 0),
            (360, 1, 1),
        ]
        assert built == [(120, 5, 5)] and BARRACKS == 100
        assert frame["reward"].ravel().tolist() == [-1, 1] and frame["place"].tolist() == [2, 1]
    assert [len(game.requests(name)) for name in ("launch", "leave_game", "action")] == [2, 2, 8]

    frame = begin(engine, "hard", None)  # The AI in the first seat, on the same processes.
    assert frame["acts"].ravel().tolist() == [False, True] and not frame["secrets"][1].any()
    while not frame["terminated"].any():
        frame = step(engine, order(engine, 1), order(engine, 128, "Stop@Stop.0"))
    assert frame["reward"].ravel().tolist() == [-1, 1]
    with pytest.raises(UserError, match="AI plays only against"):
        begin(engine, "hard", "easy")


def test_a_game_is_cut_off_and_random_keeps_to_the_protocol(game, playing):
    engine = playing(opponents=["random"], minutes=0.25)
    for seed in range(5):
        frame = begin(engine, "random", seed=seed)
        while not frame["truncated"]:
            frame = step(engine, order(engine, 1))
        assert engine.session.loop == 336 and not frame["terminated"]
    assert len(game.requests("action")) > 30


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("drop", "gone during step"),
        ("die", "gone during step"),
        ("hang", "did not answer step in 0.3 s"),
    ],
)
def test_a_failure_is_an_engine_error(game, playing, fault, message):
    begin(engine := playing(opponents=["easy"]))
    (game.root / fault).touch()
    engine.clients[0].timeout = 0.3
    with pytest.raises(EngineError, match=message):
        step(engine, order(engine, 1))


def test_nobody_waits_for_an_opponent_that_has_failed(game, playing):
    begin(engine := playing())
    host, guest = engine.clients
    host.send("ping")  # Its answer is not taken for that of the next request.
    assert host.ask("game_info").map_name == "Kairos Junction LE"
    host.send("step", count=1)  # It is not answered until the other has asked too.
    guest.send("join_game")
    with pytest.raises(EngineError, match="refused join_game while in_game"):
        client.answers([host, guest])
    psutil.Process(min(game.pids())).kill()


def test_a_map_is_found_by_its_path_or_its_name(tmp_path, monkeypatch):
    monkeypatch.setenv("SC2PATH", str(tmp_path))
    for name in ("2018/(2)Acid", "2018/Kairos", "2019/Kairos"):
        (path := tmp_path / "Maps" / f"{name}.SC2Map").parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    found = [
        install.map_path(install.find_map(name)) for name in ("acid", "2018\\Kairos", "Kairos")
    ]
    assert found == ["2018/(2)Acid.SC2Map", "2018/Kairos.SC2Map", "2019/Kairos.SC2Map"]


def test_running_games_are_shared_out_and_left_running(game):
    ports = client.free_ports(2)
    servers = [f"127.0.0.1:{port}" for port in ports]
    with ExitStack() as stack:
        for port in ports:
            flags = ["-listen", "127.0.0.1", "-port", str(port), "-dataDir", game.root]
            process = stack.enter_context(subprocess.Popen([install.program().path, *flags]))
            stack.callback(process.kill)
        for _ in range(2):  # The second finds the first one's game under way.
            engine = make("starcraft2", entities=32, lobby={"servers": servers}).engine()
            with closing(engine):
                engine.start()
                begin(engine)
                assert step(engine, order(engine, 5), order(engine, 9))["elapsed"][0] == 5 / 22.4
                with pytest.raises(EngineError, match=f"took no connection at {servers[0]} or"):
                    client.Client(servers, 0.1)
        assert len(game.logs()) == 2 and not game.requests("quit")


def test_only_players_of_the_envs_races_are_imitated(game, capture_dir, game_data):
    def moves(race):
        env = make("starcraft2", tables=game_data.tables, entities=32, cell=8, races=[race])
        return sum(each.moves for each in tools.demonstrate(env, capture_dir / REPLAY)).tolist()

    assert moves("zerg") == [1]  # The stand-in's second player.
    assert {each["observed_player_id"] for each in game.requests("start_replay")} == {2}
    with pytest.raises(UserError, match=f"{REPLAY}. Nobody in it plays protoss"):
        moves("protoss")


def test_a_replay_is_decoded_in_its_own_build(game, capture_dir, game_data, capsys):
    env = make("starcraft2", tables=game_data.tables)
    steps = [each.legal(env.spec.heads) for each in tools.demonstrate(env, capture_dir / REPLAY)]
    (launch,) = game.requests("launch")
    assert (launch["build"], launch["dataVersion"]) == ("86383", "22EAC562CD0C6A31FB2C2C21E3AA3680")

    shown = np.array([each.action[0, 0] for each in steps])
    buttons = [game_data.tables["commands"][kind].partition("@")[0] for kind in shown[:, 0]]
    assert buttons == ["none", "SCV", "SupplyDepot", "Move", "none", "Smart", "none", "none"]
    delays = [8, 30, 1, 128, 1, 128, 2]  # The last command's target is not in sight.
    assert (shown[:-1, actions.DELAY] + 1).tolist() == delays
    assert [each.outcome.elapsed[0] * 22.4 for each in steps[:-1]] == pytest.approx(delays)
    assert shown[2:4, actions.LOCATION].tolist() == [130 * 152 + 36, 99 * 152 + 60]
    ranks = shown[3, actions.UNITS]
    assert ranks[ranks > 0].tolist() == [*range(11, 0, -1)]
    assert [each.observation.acts[0, 0] for each in steps] == [*[True] * 7, False]
    assert sum(each.moves for each in steps).tolist() == [5, 1]
    assert sum(each.inexpressible for each in steps).tolist() == [1, 0]
    assert sum(each.outcome.valid * 1 for each in steps).tolist() == [8, 4]
    assert sum(each.outcome.reward for each in steps).ravel().tolist() == [1, -1]
    # The barracks is first seen in loop 167, so it is the outcome of the decision in loop 39.
    assert [bool(each.outcome.built[0]) for each in steps] == [k == 3 for k in range(8)]
    assert [each.outcome.done for each in steps] == [*[False] * 7, True]

    assert replay.main(["verify", str(capture_dir / REPLAY)]) == 0
    assert "5 commands of player 1" in capsys.readouterr().out
    assert replay.main(["view", str(capture_dir / REPLAY)]) == 2
    assert "in the game itself" in capsys.readouterr().err
