import gymnasium
import numpy as np
import pytest
from farama_toys import play, started

from envs_bridged.farama import teams
from envs_bridged.farama.engine import CUT_OFFS
from envs_bridged.farama.makers import Factory, Registered
from rtsjax import UserError


def doors(max_steps=100, **keys):
    return started(Factory("gymnasium", "farama_toys.Doors", keys), max_steps=max_steps)


def toy(name, teams=None, max_steps=100, **keys):
    return started(Factory("pettingzoo", f"farama_toys.{name}", keys), teams, max_steps)


def column(frames, name):
    return np.array([frame[name] for frame in frames if name in frame]).squeeze().tolist()


def test_cartpole_goes_as_in_gymnasium():
    frames = play(started(Registered("CartPole-v1", {})), [1] * 50, seed=7)
    env = gymnasium.make("CartPole-v1")
    seen, _ = env.reset(seed=7)
    for frame in frames[:-1]:
        scaled = seen[[0, 2]] / env.observation_space.high[[0, 2]]
        squashed = np.sign(seen[[1, 3]]) * np.log1p(abs(seen[[1, 3]]))
        np.testing.assert_allclose(frame["seats"][0, 0, :4], [*scaled, *squashed], 1e-5)
        seen, _, terminated, _, _ = env.step(1)
    assert terminated and frames[-1]["terminated"].all() and not frames[-1]["truncated"]
    assert column(frames, "reward") == [1] * (len(frames) - 1)


@pytest.mark.parametrize("mask", ["obs", "info", "method"])
@pytest.mark.parametrize("moves", [None, [0, 1, 2, 7, -1] * 6])
def test_no_illegal_action_is_sent(mask, moves):
    frames = play(doors(mask=mask, ends=30), moves)  # The env asserts it.
    assert all(frame["mask/action"].sum() == 2 for frame in frames[:-1])
    assert set(column(frames, "reward")) == {-1, 0, 1}  # The door that was chosen.


@pytest.mark.parametrize(
    ("keys", "terminated", "cut_offs"),
    [
        ({"ends": 3}, True, 0),
        ({"truncates": 3}, False, 0),
        ({"ends": 3, "truncates": 3}, True, 0),
        ({"max_steps": 3}, False, 1),
        ({"ends": 3, "max_steps": 3}, True, 0),
    ],
)
def test_endings_keep_their_meaning(keys, terminated, cut_offs):
    *earlier, last = play(doors(**keys))
    assert (len(earlier), last[CUT_OFFS]) == (3, cut_offs)
    assert (last["terminated"][0], last["truncated"]) == (terminated, not terminated)
    if not terminated:  # The critic sees a game that goes on.
        np.testing.assert_allclose(last["seats"][0, 0], [0.3, 1, 1, 0, 1])


def test_a_seed_fixes_the_game_and_the_random_bot():
    engine = doors(ends=20)
    first, other, again = (column(play(engine, seed=seed), "reward") for seed in (1, 2, 1))
    assert first == again != other


def test_an_image_is_padded_with_its_channels_last():
    crop = play(started(Factory("gymnasium", "farama_toys.Screen", {})))[0]["crop"]
    assert crop.shape == (1, 24, 24, 2)
    assert crop[0, 16, 3, 1] == crop.sum() == 200


@pytest.mark.parametrize(
    ("name", "keys"),
    [("tictactoe_env", {}), ("turn_based_env", {}), ("turn_based_env", {"wrapped": True})],
)
def test_turns_alternate_and_the_loser_is_paid_out_of_turn(name, keys):
    frames = play(toy(name, **keys), [0, 3, 1, 4, 2], seats=2)  # The first player fills a column.
    assert column(frames, "acts") == [[1, 0], [0, 1], [1, 0], [0, 1], [1, 0], [0, 0]]
    assert column(frames, "waiting")[:2] == [[0, 1], [1, 0]]
    assert frames[3]["mask/action"][1, :, 0].tolist() == [0, 0, 1, 0, 1, 1, 1, 1, 1]
    assert column(frames, "reward") == [[0, 0]] * 4 + [[1, -1]]
    assert frames[-1]["place"].tolist() == [1, 2] and frames[-1]["terminated"].all()


def test_a_draw_shares_the_first_place():
    frames = play(toy("tictactoe_env"), [0, 1, 2, 4, 3, 5, 7, 6, 8], seats=2)
    assert (len(frames), frames[-1]["place"].tolist()) == (10, [1, 1])


def test_only_the_active_agent_acts_and_the_other_keeps_its_view():
    frames = play(toy("Whispers", max_steps=2), seats=2)
    assert column(frames, "acts") == [[0, 1], [1, 0], [0, 0]]
    np.testing.assert_allclose(frames[1]["seats"][:, 0, 0], [0.2, 0.1])


def test_an_agent_with_an_empty_mask_does_not_act():
    frames = play(toy("Stuck", free="b"), seats=2)
    assert column(frames, "acts") == [[0, 1], [0, 0]]
    assert column(frames, "reward") == [0, 1]  # The actions that the env got.
    with pytest.raises(UserError, match="no agent to move has a legal action"):
        play(toy("Stuck", free=""), seats=2)


def test_agents_leave_early_and_join_late_with_spaces_of_their_own():
    frames = play(toy("Shifts"), seats=3)
    assert column(frames, "acts") == [[1, 0, 1], [0, 0, 1], [0, 1, 1], [0, 1, 1], [0, 0, 0]]
    assert column(frames, "reward") == [[5, 0, 1], [0, 0, 1], [0, 2, 1], [0, 2, 1]]
    assert frames[-1]["place"].tolist() == [1, 2, 2]
    padded_status_and_identity = [
        [0, 0, 0, 0, 0, 0, 0, 1, 1, 0, 0],
        [0, 0, 1, 0, 0, 1, 1, 0, 0, 1, 0],
        [0.2, 0, 0, 0, 0, 1, 1, 0, 0, 0, 1],
    ]
    np.testing.assert_allclose(frames[2]["seats"][:, 0], padded_status_and_identity)
    assert frames[2]["mask/action_0"][1:, :, 0].tolist() == [[1, 1, 0], [1, 1, 1]]
    assert frames[2]["mask/action_1"][1:, :, 0].tolist() == [[1, 1, 1, 1], [1, 0, 0, 0]]


def test_an_aec_agent_that_leaves_takes_its_last_turn_unseen():
    engine = toy("aec_shifts_env", one=(0, 1, "terminated", 5), two=(0, 3, "truncated", 1))
    frames = play(engine, seats=2)
    assert column(frames, "acts") == [[1, 0], [0, 1], [0, 1], [0, 1], [0, 0]]
    assert column(frames, "reward") == [[0, 0], [5, 1], [0, 1], [0, 1]]
    assert frames[-1]["terminated"].tolist() == [True, False]
    assert frames[-1]["seats"][1, 0, 0] == pytest.approx(0.3)


@pytest.mark.parametrize(("sides", "terminated"), [((0, 1), [False, True]), ((0, 0), [False] * 2)])
def test_time_stops_for_an_agent_that_is_truncated_alone(sides, terminated):
    engine = toy("Shifts", sides, one=(0, 1, "truncated", 1), two=(0, 3, "terminated", 1))
    frames = play(engine, seats=2)
    assert column(frames, "elapsed") == [[1, 1], [0, 1], [0, 1]]
    np.testing.assert_equal(frames[1]["seats"][0], frames[3]["seats"][0])
    assert frames[-1]["terminated"].tolist() == terminated and frames[-1]["truncated"]


def test_places_follow_the_sides_mean_returns():
    assert play(toy("Shifts", (0, 1, 0)), seats=3)[-1]["place"].tolist() == [1, 2, 1]  # 4.5 and 4.
    assert play(toy("Shifts", (0, 1, 1)), seats=3)[-1]["place"].tolist() == [1, 2, 2]  # 5 and 4.


def test_values_that_are_not_finite_are_named():
    with pytest.raises(UserError, match=r"obs.clock\[0\] is nan"):
        play(doors(shows=np.nan))
    with pytest.raises(UserError, match="the reward inf"):
        play(toy("Shifts", one=(0, 1, "terminated", np.inf)))


@pytest.mark.parametrize(
    ("agents", "rewards", "expected"),
    [
        ("player_1 player_2", [[0, 0], [1, -1]], (0, 1)),
        ("player_1 player_2", [[0, 0]], (0, 1)),
        ("player_1 player_2", [[1, 0], [0, 0], [0, 1], [0, 0]], (0, 1)),
        ("player_1 player_2", [[1, 1]] * 50 + [[1.1, 0.9]], (0, 1)),
        ("speaker_0 listener_0", [[0, 0], [1, 1], [np.nan, 3]], (0, 0)),
        ("agent_0 agent_1", [[-1, -1], [-2.5, -2], [-3, -3], [-5, -5]], (0, 0)),
        ("red_0 blue_0 red_1 blue_1", [[1, 0, 0, 0], [0, 1, 0, 0]], (0, 1, 0, 1)),
        ("p0 p1 p2 p3", [[1, -1, 1, -1]], (0, 1, 0, 1)),
    ],
)
def test_teams_are_inferred_from_names_and_rewards(agents, rewards, expected):
    assert teams.infer(agents.split(), np.array(rewards, float)) == expected
