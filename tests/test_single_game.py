from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from own_parts import Guess, Tug, Walk

import rtsjax
from rtsjax import UserError, api
from rtsjax.env import Head, Turn, View, as_env, training_settings


@pytest.mark.parametrize("game", [Guess(), Walk(), Tug()], ids=lambda game: type(game).__name__)
def test_a_single_game_keeps_the_contract(game):
    rtsjax.check_env(game)


def test_the_spec_follows_from_the_rules():
    guess, walk, tug = (as_env(game).spec for game in (Guess(), Walk(), Tug()))
    assert guess.seat_features == guess.entity_features == ("digit_0", "digit_1", "digit_2")
    assert (guess.game, guess.bots, guess.solo) == ("guess", ("random", "perfect"), True)
    assert (walk.rewards, walk.winners, guess.winners) == (("pay", "toll"), False, True)
    assert (tug.entity_features, tug.solo, tug.players) == (("self", "pull"), False, 4)


def test_secrets_are_kept_apart_from_what_a_player_sees():
    seen = View({"open": 1.0}, secrets={"hidden": 7.0})
    env = as_env(type("Secretive", (Walk,), {"observe": lambda *_: seen})())
    _, view = env.reset(jax.random.split(jax.random.key(0), 1), training_settings(np.zeros(1), 1))
    assert (env.spec.seat_features, env.spec.secret_features) == (("open",), ("hidden",))
    assert (view.seats.item(), view.entities.item(), view.secrets.item()) == (1, 1, 7)


def test_one_agent_plays_a_game_of_one_side_alone():
    [row] = api.evaluate(Guess(), ["perfect"], {"games": 8})["results"]
    assert (row["wins"], row["games"], row["mean_return"]) == (8, 8, 3)


def test_several_agents_each_play_such_a_game_alone():
    report = api.evaluate("own_parts.Guess", ["perfect", "random"], {"games": 800, "env.turns": 2})
    perfect, random = report["results"]
    assert (perfect["games"], perfect["mean_return"], random["games"]) == (400, 2, 400)
    # Two guesses of one in three. The bounds are over four standard errors.
    assert random["mean_return"] == pytest.approx(2 / 3, abs=0.14)
    assert random["win_rate"] == pytest.approx(1 / 9, abs=0.07)


def test_agents_that_play_alone_meet_the_same_luck():
    played = api.evaluate(Guess(), ["random", "random"], {"games": 40})["played"]
    first, second = ([game["returns"] for game in played[agent::2]] for agent in (0, 1))
    assert first == second and len(set(map(tuple, first))) > 1


def test_a_game_without_winners_reports_only_returns(capsys):
    [row] = api.evaluate(Walk(), ["random"], {"games": 2})["results"]
    assert (row["mean_return"], row["wins"], row["win_rate"]) == (1, None, None)
    assert "win rate" not in capsys.readouterr().out


def test_a_game_that_never_ends_is_cut_off():
    rules = {"step": lambda *_: (0, Turn(0.5, False)), "longest_game": 7}
    [game] = api.evaluate(type("Endless", (Walk,), rules)(), ["random"], {"games": 1})["played"]
    assert (game["steps"], game["returns"]) == (7, [3.5])


def test_a_bots_move_is_translated_into_the_action_that_makes_it():
    env, keys = as_env(Tug()), jax.random.split(jax.random.key(0), 1)
    settings = training_settings(np.zeros(1), 1)
    state, _ = env.reset(keys, settings)
    idle, bots = np.zeros((1, 4, 1, 2), np.int32), np.array([[2, 1, -1, 2]], np.int32)
    after = env.step(state, idle, keys, settings._replace(bots=bots))[0]
    action = env.translate(state, after)
    assert action[0, :, 0].tolist() == [[1, 4], [1, 2], [0, 0], [1, 4]]  # Rope 0 is column 2.
    assert env.step(state, action, keys, settings)[0].game == after.game


def test_one_agent_plays_a_whole_team_and_the_sides_rotate():
    report = api.evaluate(Tug(), ["strong", "weak"], {"games": 2})
    assert [game["seats"] for game in report["played"]] == [[0, 1, 0, 1], [1, 0, 1, 0]]
    assert [game["places"] for game in report["played"]] == [[1, 2, 1, 2], [2, 1, 2, 1]]
    # Two players pull 2 against 0, twice.
    assert [(row["wins"], row["mean_return"]) for row in report["results"]] == [(2, 8), (0, -8)]
    assert api.evaluate(Tug(), ["weak", "weak"], {"games": 2})["results"][0]["draws"] == 2


def test_a_game_of_several_sides_needs_several_agents():
    with pytest.raises(UserError, match="two or more agents"):
        api.evaluate(Tug(), ["strong"])


@pytest.mark.slow
def test_a_team_learns_against_a_bot_that_holds_the_other(tmp_path):
    keys = {"algo.games": 16, "algo.rollout": 12, "algo.minibatches": 2, "model.width": 8}
    keys |= {"algo.learning_rate.start": 0.03, "total_steps": 192 * 25, "eval.games": 8}
    run = rtsjax.fit(Tug(), keys | {"opponent": "weak", "run_dir": tmp_path})
    first, last = run.metrics[0], run.metrics[-1]
    # At best two players pull 2 against 0, twice. Rope 3 would give 12.
    assert first["episode_return"] < 2 and 7 < last["episode_return"] <= 8
    assert (last["win_rate"], last["win_rate/weak"]) == (1, 1)
    assert last["win_rate/strong"] <= 0.5


def test_a_run_without_winners_is_scored_by_its_return(tmp_path):
    keys = {"algo.games": 4, "algo.rollout": 3, "algo.minibatches": 1, "model.width": 8}
    run = rtsjax.fit(Walk(), keys | {"total_steps": 36, "eval.games": 2, "run_dir": tmp_path})
    # Its games end in steps 4 and 9, and their returns cross the rollouts' ends.
    assert [row.get("episode_return") for row in run.metrics] == [None, 1, 1]
    assert (run.metrics[-1]["merit"], run.metrics[-1]["eval_return"]) == (1, 1)
    assert not any("win_rate" in row or "win_rate/alone" in row for row in run.metrics)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"actions": 3}, "needs `actions`"),
        ({"actions": (Head("where", "cell"),)}, "the head where is no choice or pointer"),
        ({"step": lambda *_: (0.5, Turn(0, True))}, r"is int\[\] from init, and float\[\] from"),
        ({"step": lambda *_: (0, (0, True))}, "must return a state and an rtsjax.env.Turn"),
        ({"step": lambda *_: (0, 1.0, True)}, "must return a state and an rtsjax.env.Turn"),
        ({"step": lambda *_: (0, Turn(jnp.ones(2), True))}, r"reward has the shape \[2\]"),
        ({"observe": lambda *_: {"a": {"b": 1}}}, "a must be an array, not a dict"),
        ({"observe": lambda *_: View(jnp.ones(1), jnp.ones(2))}, r"shape \[2\], for 1 options"),
        ({"observe": lambda *_: View(jnp.ones(1), {"move": None})}, "masks move, which is not"),
    ],
)
def test_a_mistake_in_a_game_is_named(change, message):
    with pytest.raises(UserError, match=message):
        rtsjax.check_env(dataclass(type("Broken", (Walk,), change))())


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"algo.discount_to": "par"}, "all against all"), ({"model.messages": 1}, "of pairs")],
)
def test_a_key_that_the_game_has_no_use_for_is_refused(tmp_path, keys, message):
    with pytest.raises(UserError, match=message):
        rtsjax.fit(Guess(), keys | {"run_dir": tmp_path / "run"})
