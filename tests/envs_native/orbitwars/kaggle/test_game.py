import math

import jax
import pytest

from benchmarks import parity as command
from benchmarks.orbitwars import parity
from benchmarks.orbitwars.parity import ParityGame, Reference, play
from envs_native.orbitwars import maps
from envs_native.orbitwars.kaggle.game import Game
from envs_native.orbitwars.kaggle.verify import differences

pytestmark = pytest.mark.usefixtures("optimised")


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


@pytest.mark.parametrize("index", range(8))
def test_a_ladder_game_follows_from_its_seed_and_actions(replays, index):
    steps = replays[index]["steps"]
    game = Game(replays[index]["info"]["seed"], len(steps[0]))
    for step, state in enumerate(steps):
        if step:
            game.step([seat["action"] for seat in state])
        assert not any(differences(game, state))
        assert game.rewards == [seat["reward"] for seat in state]
        for player, seat in enumerate(state):
            ours = game.observation(player)
            assert ours.keys() == seat["observation"].keys() | {"step"}
            assert ours == game.observation(0) | {"player": seat["observation"]["player"]}
    assert game.done
    assert game.rewards == replays[index]["rewards"]


@pytest.mark.slow
def test_a_full_length_game_with_a_failed_spawn_equals_kaggles():
    assert maps.generate(21).comets.length[2] == 0
    result = play(ParityGame(21, 4, activity=0.005), ["float64"])
    assert (result.mismatches, result.turns) == ({}, 499)


@pytest.mark.slow
def test_a_game_with_more_than_512_fleets_equals_kaggles():
    options = {"episode_steps": 90, "ship_speed": 3.5, "comet_speed": 6.0}
    result = play(ParityGame(1806341205, 4, options, swarm_from=80), ["float64"])
    assert (result.mismatches, result.turns) == ({}, 89)
    assert result.peak_fleets > 512


def test_a_duel_to_the_last_ship_equals_kaggles():
    result = play(ParityGame(7, 2), ["float64"])
    assert result.mismatches == {}
    assert result.turns < 499


def test_the_first_launch_of_a_game_is_not_lost():
    game = Game(42)
    game.step([[[0, 0.0, 5]], []])
    seen = game.observation(0)
    assert [fleet[6] for fleet in seen["fleets"]] == [5]
    assert seen["planets"][0][5] == 8


def test_every_seat_sees_the_comets_among_the_initial_planets():
    game = Game(42, 4)
    for _ in range(50):
        game.step([[]] * 4)
    assert [len(game.observation(player)["initial_planets"]) for player in range(4)] == [24] * 4


def test_ships_are_rounded_down_and_illegal_moves_do_nothing():
    game = Game(42)
    illegal = [[0, 0.0, 11], [0, 0.0, 10**12], [0, 0.0, 0.9], [0, 0.0, -3], [3, 0.0, 1], [0, 0.0]]
    game.step([[*illegal, [-1, 0.0, 1], [99, 0.0, 1], [0.5, 0.0, 1], [0.0, -1.0, 4.9]], None])
    assert [fleet[4:] for fleet in game.observation(0)["fleets"]] == [[-1.0, 0, 4]]


@pytest.mark.parametrize(
    "move", [[0, math.nan, 5], [0, 1e9, 5], [3, math.inf, 5], [0, None, 0], [0, "up", 11]]
)
def test_odd_angles_that_kaggle_survives_give_its_result(move):
    game, reference = Game(42), Reference(42)
    game.step([[move], []])
    reference.step([[move], []])
    assert not any(differences(game, reference.state))


def test_changing_an_observation_leaves_the_game_alone():
    game = Game(42)
    seen = game.observation(0)
    seen["planets"][0][5] = seen["initial_planets"][0][5] = 999
    assert not any(differences(game, Reference(42).state))


def test_misuse_is_refused():
    with pytest.raises(ValueError, match="2 or 4 players"):
        Game(42, 3)
    game = Game(42)
    with pytest.raises(ValueError, match="no player 2"):
        game.observation(2)
    with pytest.raises(ValueError, match="each of 2 players"):
        game.step([[]])
    with pytest.raises(ValueError, match="angle inf"):
        game.step([[[0, 0.0, 1], [0, math.inf, 1]], []])
    assert not any(differences(game, Reference(42).state))
    for _ in range(499):
        game.step([[], []])
    assert game.rewards == [1, 1]
    with pytest.raises(ValueError, match="over"):
        game.step([[], []])


@pytest.mark.parametrize(
    ("key", "column", "error", "tolerance", "named"),
    [
        ("planets", 2, 1e-5, 1e-6, ["planets[0].x"]),
        ("planets", 2, 1e-5, math.inf, []),
        ("planets", 5, 1, math.inf, ["planets[0].ships"]),
        ("fleets", 3, math.nan, math.inf, ["fleets[0].y"]),
    ],
)
def test_the_comparison_notices_one_wrong_number(key, column, error, tolerance, named):
    game, reference = Game(42), Reference(42)
    for engine in (game, reference):
        engine.step([[[0, 0.0, 5]], []])
    reference.state[0].observation[key][0][column] += error
    found = differences(game, reference.state[:1], tolerance)
    assert [text.split()[0] for text in found] == named


def test_the_parity_command_fails_on_a_mismatch(monkeypatch, capsys):
    monkeypatch.setattr(parity, "schedule", lambda games, seed: [ParityGame(seed, 2)] * games)
    monkeypatch.setattr(parity, "Game", lambda seed, players: Game(seed + 1, players))
    assert command.main(["games=1", "seed=7", "precision=float64"]) == 1
    assert capsys.readouterr().out.split()[-4:] == ["mismatching", "games,", "float64", "1"]


@pytest.mark.parametrize("argument", ["games=0", "games=many", "precision=half", "speed=1"])
def test_the_parity_command_refuses_bad_arguments(argument, capsys):
    assert command.main([argument]) == 2
    assert argument.split("=")[0] in capsys.readouterr().err
