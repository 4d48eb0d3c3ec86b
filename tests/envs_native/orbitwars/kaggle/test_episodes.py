import gzip
import html
import json
import tracemalloc

import numpy as np
import pytest

from envs_native.orbitwars import tools
from envs_native.orbitwars.aim import Blocked, Launches
from envs_native.orbitwars.constants import BODIES, PLANETS
from envs_native.orbitwars.env import OrbitWars
from envs_native.orbitwars.kaggle import episodes
from envs_native.orbitwars.kaggle.episodes import read_episode, save_replay, write_episode
from envs_native.orbitwars.kaggle.verify import verify_replay
from envs_native.orbitwars.rules import FleetOrders, Rules
from rtsjax.arena.match import Fault
from rtsjax.base.errors import UserError
from tests.viewer.pages import unpack

SHORT = Rules(episode_steps=8, ship_speed=3.0)
NAMES = ["Zoë", "火星"]
# On seed 42, player 0 starts on planet 0. Player 1's agent crashes in the third turn.
ACTIONS = [[[[0, -2.0, 5]], []], [[], []], [[], None]] + [[[], []]] * 4
FAULTS = [Fault(seat=1, step=2, status="ERROR", text="crash")]


@pytest.fixture(scope="module")
def reference(kaggle):
    """The short game, as Kaggle's engine records it."""
    env = kaggle.make("orbit_wars", {"seed": 42, "episodeSteps": 8, "shipSpeed": 3.0})
    env.reset(2)
    for first, second in ACTIONS:
        env.step([first, RuntimeError("crash") if second is None else second])
    return json.dumps(env.toJSON() | {"info": {"seed": 42, "TeamNames": NAMES}}, ensure_ascii=False)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "game.json"


def test_a_written_game_equals_the_engines_record_and_loads_in_it(kaggle, reference, file):
    write_episode(file, SHORT, 42, NAMES, ACTIONS, FAULTS, blocked=[[[], []], [[[0, 5, 9]], []]])
    ours, theirs = json.loads(file.read_text()), json.loads(reference)
    theirs["steps"][2][0]["info"] = {"blocked": [[0, 5, 9]]}
    assert ours.keys() == theirs.keys()
    assert ours["specification"].keys() == theirs["specification"].keys()
    assert ours["info"]["rtsjax"] == {"format_version": 1}
    for key in ("name", "version", "configuration", "rewards", "statuses"):
        assert ours[key] == theirs[key]
    for own, seats in zip(ours["steps"], theirs["steps"], strict=True):
        for seat, expected in zip(own, seats, strict=True):
            assert seat | {"observation": 0} == expected | {"observation": 0}
            assert seat["observation"].keys() == expected["observation"].keys()
            for key in ("planets", "fleets"):
                np.testing.assert_allclose(seat["observation"][key], expected["observation"][key])
    env = kaggle.make(ours["name"], ours["configuration"], ours["info"], ours["steps"])
    assert env.done and len(env.steps) == 8


def test_verify_follows_the_configuration_and_reports_a_failed_agent(reference, file):
    file.write_bytes(reference.encode())
    summary = verify_replay(file)
    assert "all 8 steps match (seed 42)" in summary
    assert "火星 had status ERROR at step 3" in summary


def test_a_four_player_ladder_game_verifies(replay_dir):
    assert verify_replay(replay_dir / "81503324.json.gz").endswith("; player1 won.")


def test_an_old_game_names_its_engine(replay_dir):
    with pytest.raises(UserError, match=r"75637220.json.gz differs at step \d+: .* 1\.28\.1"):
        verify_replay(replay_dir / "old_rules" / "75637220.json.gz")


def test_arena_moves_from_comets_get_kaggles_ids(replay_dir, file):
    ladder = read_episode(replay_dir / "84096506.json.gz")
    steps = ladder.steps[:90]
    moves = FleetOrders(*(np.zeros((89, 4, BODIES), kind) for kind in (np.int32, float, np.int32)))
    for turn, seats in enumerate(steps[1:]):
        comets = steps[turn][0]["observation"]["comet_planet_ids"]
        for player, seat in enumerate(seats):
            for planet, angle, ships in seat["action"]:
                body = PLANETS + comets.index(planet) if planet in comets else int(planet)
                where = turn, np.count_nonzero(moves.ships[turn, :, body]), body
                moves.player[where], moves.angle[where], moves.ships[where] = player, angle, ships
    assert moves.ships[..., PLANETS:].any()
    blocked = Blocked(*np.zeros((2, 89, BODIES), np.int32))
    moves.player[60, 0, 3], blocked.target[60, 3], blocked.ships[60, 3] = 1, PLANETS + 2, 7
    save_replay(OrbitWars(), file, ladder.seed, ladder.names, Launches(moves, blocked))
    comet = steps[60][0]["observation"]["comet_planet_ids"][2]
    assert read_episode(file).steps[61][1]["info"] == {"blocked": [[3, comet, 7]]}
    saved, expected = (game[-1][0]["observation"] for game in (read_episode(file).steps, steps))
    np.testing.assert_allclose(saved["planets"], expected["planets"])
    assert verify_replay(file).endswith("; unfinished.")


def test_actions_after_the_end_are_dropped(tmp_path):
    file = tmp_path / "game.json.gz"
    write_episode(file, SHORT, 42, NAMES, [[[], []]] * 20)
    assert len(json.loads(gzip.decompress(file.read_bytes()))["steps"]) == 8
    assert verify_replay(file).endswith("Zoë and 火星 drew.")


def test_an_existing_file_is_kept(file):
    file.write_text("mine")
    with pytest.raises(UserError, match=r"game\.json already exists"):
        write_episode(file, SHORT, 42, NAMES, [])
    assert file.read_text() == "mine"
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_encodings_read_the_same(reference, file, encoding, pack):
    data = json.loads(reference)
    text = json.dumps(data, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    file.write_bytes(pack(text.encode(encoding)))
    assert read_episode(file)[1:6] == (42, SHORT, NAMES, data["module_version"], data["steps"])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text.encode()[:5000], "is cut off"),
        (lambda text: text.encode("utf-16")[:5001], "is cut off"),
        (lambda text: gzip.compress(text.encode())[:-20], "is cut off"),
        (lambda text: gzip.compress(text.encode())[:-8] + bytes(8), "is a damaged gzip"),
        (lambda text: text.encode("latin-1", "replace"), "is not text in UTF-8"),
        (lambda text: b"", "is empty"),
        (lambda text: b"<html>Sign in</html>", "is not JSON"),
        (lambda text: text[:-1].encode() + b",}", "is not JSON"),
        (lambda text: b"[" * 100_000, "cannot be read"),
        (lambda text: b"[1]", "is not a Kaggle episode"),
    ],
)
def test_a_damaged_file_is_named_with_the_cause(reference, file, damage, cause):
    file.write_bytes(damage(reference))
    with pytest.raises(UserError, match=f"game.json {cause}"):
        read_episode(file)


@pytest.mark.parametrize(
    ("where", "value", "cause"),
    [
        (["name"], "connectx", "is a replay of 'connectx'"),
        (["info", "rtsjax"], {"format_version": 2}, "has format_version 2"),
        (["configuration", "shipSpeed"], "fast", "shipSpeed must be from"),
        (["configuration", "episodeSteps"], 1, "episodeSteps must be from 2"),
        (["steps", 2, 1, "action"], [[0, 0, 1]] * 10_001, "step 2: .* the limit of 10,000"),
        (["steps"], [], "no list of steps"),
        (["steps", 2], [{}], "malformed at step 2"),
        (["steps", 2, 0, "observation", "planets", 0, 2], float("nan"), "malformed at step 2"),
        (["steps", 2, 0, "observation", "planets", 0, 1], 2, "belongs to player 2"),
        (["steps", 2, 0, "action"], [7], "malformed at step 2: each move"),
        (["steps", 2, 1, "status"], "Error", "step 2: each player's status"),
        (["info", "seed"], 42.5, "has no seed"),
        (["info", "seed"], 43.0, "differs at step 0"),
        (["steps", 1, 0, "action", 0, 2], 4, r"step 1: planets\[0\].ships is 8 in .* but 9 "),
        (["steps", 1, 0, "action", 0, 1], -2.0001, r"step 1: fleets\[0\].x"),
        (["steps", 2, 1, "observation", "fleets"], [], "step 2: .* 0 player 1's fleets"),
        (["steps", 4, 0, "status"], "DONE", "step 4: .* the game is not over"),
        (["steps", 7, 0, "reward"], 5, "step 7: player 0's reward is 5"),
        (["rewards"], [-1, -1], r"step 7: the result is \[-1, -1\]"),
    ],
)
def test_a_changed_value_is_named(reference, file, where, value, cause):
    parent = data = json.loads(reference)
    for key in where[:-1]:
        parent = parent[key]
    parent[where[-1]] = value
    file.write_text(json.dumps(data))
    with pytest.raises(UserError, match=f"game.json.*{cause}") as caught:
        verify_replay(file)
    assert "rules changed" not in str(caught.value)


def frame(engine):
    """As a notebook holds it. Kaggle's own code for that needs IPython."""
    from kaggle_environments.utils import get_player

    page = get_player({"environment": engine.toJSON()}, engine.html_renderer(engine, "ipython"))
    return '<iframe srcdoc="' + page.replace('"', "&quot;") + '"></iframe>'


def only(*keys):
    return lambda engine: json.dumps({key: engine.toJSON()[key] for key in keys})


@pytest.fixture(scope="module")
def engine(kaggle):
    env = kaggle.make("orbit_wars", {"seed": 7, "episodeSteps": 4})
    env.reset(2)
    while not env.done:
        env.step([[[planet, 1.0, 3] for planet in range(40)], []])
    return env


@pytest.mark.parametrize(
    ("save", "seed"),
    [
        (lambda engine: engine.render(mode="html"), 7),
        (frame, 7),
        (lambda engine: html.escape(frame(engine)).join(["<pre>", "</pre>"]), 7),
        (lambda engine: json.dumps(engine.render(mode="json")), 7),
        (lambda engine: json.dumps({"replay": engine.render(mode="json")}), 7),
        (only("name", "configuration", "steps"), None),
        (only("steps", "rewards"), None),
        (lambda engine: json.dumps(engine.steps), None),
    ],
)
def test_each_way_to_save_a_game_gives_the_same_episode(engine, file, save, seed):
    file.write_text(save(engine), "utf-8-sig")
    assert tools.recognises(file)
    episode = read_episode(file)
    assert (episode.seed, episode.rules, episode.steps) == (seed, Rules(4), engine.steps)
    origin = "seed 7" if seed else "no seed, so the map and comets are taken from the record"
    assert f"all 4 steps match ({origin}" in verify_replay(file)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda page: page[: page.index('"steps": [[') + 500], "is cut off"),
        (lambda page: page * 2, "holds 2 episodes"),
        (lambda page: page.replace("window.kaggle =", "other ="), "is not JSON but a page with no"),
        (lambda page: page.replace('"orbit_wars"', '"halite"'), "is a replay of 'halite'"),
    ],
)
def test_a_page_without_one_whole_episode_is_named_with_the_cause(engine, file, damage, cause):
    file.write_text(damage(engine.render(mode="html")), "utf-8")
    with pytest.raises(UserError, match=f"game.json {cause}"):
        read_episode(file)


def test_a_ladder_game_with_comets_is_checked_without_its_seed(replay_dir, file):
    steps = read_episode(replay_dir / "84096506.json.gz").steps[:90]
    assert steps[50][0]["observation"]["comets"]
    file.write_text(json.dumps(steps))
    assert "all 90 steps match (no seed" in verify_replay(file)
    steps[60][0]["observation"]["planets"][-1][5] += 1
    file.write_text(json.dumps(steps))
    with pytest.raises(UserError, match=r"differs at step 60: planets.*ships"):
        verify_replay(file)


@pytest.mark.parametrize(
    ("lost", "cause"),
    [("angular_velocity", "observations lack 'angular_velocity'"), ("action", "no actions")],
)
def test_a_dump_that_cannot_be_played_again_says_why_and_is_viewed(engine, file, lost, cause):
    text = json.dumps(engine.steps).replace('"status"', '"other"')
    file.write_text(text.replace(f'"{lost}"', '"unknown"'))
    with pytest.raises(UserError, match=f"{cause}.* can only be viewed"):
        verify_replay(file)
    [game] = unpack(tools.view_replays([file]))
    assert (len(game["frames"]), game["about"]) == (4, "seed unknown")
    assert game["ending"] == "and states no result"


def test_an_episode_is_recognised_without_being_parsed(reference, file):
    file.write_text(reference[:5000], "utf-16")
    assert tools.recognises(file)
    file.write_text('{"version": "v0.0.2", "turns": [')
    assert not tools.recognises(file)


def test_a_file_that_unpacks_past_the_limit_is_refused_in_bounded_memory(file, monkeypatch):
    monkeypatch.setattr(episodes, "MAX_BYTES", 2**20)
    file.write_bytes(gzip.compress(b" " * 2**20) * 200)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=r"too large .* 1 MiB"):
            read_episode(file)
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()
