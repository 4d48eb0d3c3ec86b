import math

import chex
import jax
import numpy as np
import pytest

import rtsjax
from envs_native.orbitwars.constants import BODIES
from envs_native.orbitwars.env import OrbitWars
from envs_native.orbitwars.kaggle.game import kaggle_blocked
from envs_native.orbitwars.simulator import Cut, OrbitRewards
from rtsjax.base.errors import UserError
from tests.envs_native.orbitwars.driver import GAMES, Driver, busy


@pytest.fixture(scope="module")
def raw():
    env = OrbitWars(
        episode_steps=60,
        fleet_capacity=2,
        shares=[1.0],
        angle_bins=4,
        rewards=OrbitRewards(win=2, production=3, ships=5),
        cut=Cut(share=0.7, turns=2, surrender=False),
    )
    bots = np.full((GAMES, 4), -1, np.int32)
    bots[-1, 1] = env.spec.bots.index("starter")
    return Driver(env, bots)


EVEN = [(0, 10, 10, 10), (1, 90, 90, 9)]
DECIDED = [(0, 10, 10, 50), (0, 30, 10, 50), (0, 50, 10, 50), (1, 90, 90, 1)]


def test_the_step_limit_is_a_termination_and_the_next_step_is_the_reset(aimed, scene):
    aimed.start().place(scene(EVEN, step=497)[0])
    assert not aimed.step().done.any()
    last = aimed.step()
    assert last.done.all() and not last.truncated.any()
    assert last.terminated[0].tolist() == last.valid[0].tolist() == [True, True, False, False]
    assert aimed.reward(last, "win").tolist() == [1, -1, 0, 0]
    assert last.place[0, :2].tolist() == [1, 2]
    assert aimed.seen.present[0].sum() == 2  # The final board, and not the next game's.

    reset = aimed.step({0: (2, 0)})
    for field in (reset.valid, reset.terminated, reset.truncated, reset.done, reset.reward):
        assert not field.any()
    assert not any(count.any() for count in reset.stats.values())
    assert aimed.seen.present[0].sum() == 20
    assert not aimed.state.board.step.any() and not aimed.state.board.flying.any()
    assert aimed.step().valid[:, :2].all()


def test_a_surrender_ends_a_decided_game_unless_it_is_played_out(aimed, scene):
    aimed.start(play_out=[0, 1, 0, 1]).place(scene(DECIDED)[0])
    assert not aimed.step().done.any()
    outcome = aimed.step()
    assert outcome.done.tolist() == outcome.terminated[:, 1].tolist() == [True, False] * 2
    assert not outcome.truncated.any()
    assert aimed.reward(outcome, "win").tolist() == [1, -1, 0, 0]
    assert outcome.stats["games_cut_short"].tolist() == [1, 0, 1, 0]


def test_only_late_training_games_are_truncated_at_random(aimed, scene):
    """With two players, each turn from the 50th on stops one game in 50."""
    env, keys = aimed.env, jax.random.split(jax.random.key(0), 20_000)

    def stopped(planets, step, play_out=-1, **more):
        state = aimed.start().state._replace(board=scene(planets, step=step)[0])
        return env._stops(state, keys, aimed.settings._replace(play_out=play_out, **more)).mean()

    four = [*EVEN, (2, 10, 90, 9), (3, 90, 10, 9)]
    assert stopped(EVEN, 50) == pytest.approx(1 / 50, abs=0.004)
    assert stopped(four, 100) == pytest.approx(1 / 100, abs=0.003)
    assert stopped(EVEN, 49) == stopped(four, 99) == stopped(EVEN, 50, play_out=0) == 0
    assert stopped(EVEN, 50, scored=np.True_) == 0


def test_a_game_that_is_stopped_undecided_has_no_result(aimed, scene):
    state = aimed.start().place(scene(EVEN, step=60)[0]).state
    stops = np.array([True, False, True, False])
    _, outcome = jax.jit(aimed.env.score_turn)(state, state.board, {}, stops)
    assert outcome.truncated.tolist() == outcome.done.tolist() == stops.tolist()
    assert not outcome.terminated.any() and not outcome.reward.any()


def test_an_imagined_turn_is_the_real_one_until_comets_come(aimed):
    imagine = jax.jit(aimed.env.imagine)
    aimed.start(players=4).step()
    for turn in range(12):
        boards, action = aimed.env.known(aimed.state), busy(aimed.seen, turn)
        real = aimed.step(action)
        after, seen, outcome = imagine(boards, action)
        chex.assert_trees_all_close((after, seen), (aimed.state.board, aimed.seen), atol=1e-5)
        chex.assert_trees_all_close(outcome.reward, real.reward)
    assert after.flying.any()


def test_a_lead_in_ships_alone_does_not_decide_a_game(aimed, scene):
    aimed.start().place(scene([(0, 10, 10, 500), (1, 90, 90, 1)])[0])
    assert not any(aimed.step().done.any() for _ in range(3))


@pytest.mark.slow
def test_a_cut_without_surrender_is_a_truncation_with_no_result(raw, scene):
    raw.start().place(scene(DECIDED)[0]).step()
    outcome = raw.step()
    assert outcome.truncated.all() and outcome.done.all() and not outcome.terminated.any()
    assert not raw.reward(outcome, "win").any()
    assert raw.seen.present[0].sum() == 4
    assert not raw.step().valid.any()


def test_a_draw_pays_nothing(raw, scene):
    raw.start().place(scene([(0, 10, 10, 5), (1, 90, 90, 5)], step=58)[0])
    outcome = raw.step()
    assert outcome.terminated[0].tolist() == [True, True, False, False]
    assert outcome.place[0, :2].tolist() == [1, 1]
    assert not raw.reward(outcome, "win").any()


def test_the_rules_ending_wins_over_a_cut_in_the_same_turn(raw, scene):
    raw.start().place(scene(DECIDED, step=57)[0]).step()
    outcome = raw.step()
    assert outcome.terminated[:, :2].all() and not outcome.truncated.any()
    assert not outcome.stats["games_cut_short"].any()


def test_an_eliminated_player_loses_once_and_the_others_play_on(raw, scene):
    planets = [(0, 10, 10, 20), (1, 13, 10, 10), (2, 90, 90, 10), (3, 10, 90, 10)]
    raw.start().place(scene(planets)[0])
    outcome = raw.step({0: 1})
    assert outcome.terminated[0].tolist() == [False, True, False, False]
    assert outcome.valid.all() and not outcome.done.any()
    assert (outcome.place[0, 1], outcome.stats["captures"][0].tolist()) == (4, [1, 0, 0, 0])
    assert raw.reward(outcome, "win").tolist() == [0, -2, 0, 0]
    np.testing.assert_allclose(raw.reward(outcome, "production"), [3 / 4, -3 / 4, 0, 0])
    # 20 ships beat 11 and leave 9, and the empty home makes one.
    change = np.array([10, 0, 11, 11]) / 32 - np.array([20, 10, 10, 10]) / 50
    np.testing.assert_allclose(raw.reward(outcome, "ships"), 5 * change, atol=1e-6)

    after = raw.step()
    assert after.valid[0].tolist() == raw.seen.seated[0, 0].tolist() == [True, False, True, True]
    assert not after.terminated.any() and not after.reward[:, 1].any()


def test_successive_games_in_a_slot_have_different_maps(aimed):
    aimed.start(level=-1, players=0)
    levels, players = [], []
    for _ in range(30):
        aimed.state = aimed.state._replace(done=np.ones(GAMES, bool))
        aimed.step()
        levels.append(aimed.state.level)
        players.append(aimed.seen.seated.sum(axis=(1, 2)))
        assert (aimed.state.board.sky.spin == np.float32(aimed.levels.spin[levels[-1]])).all()
    assert np.diff(levels, axis=0).all()
    assert all(set(slot) == {0, 1, 2, 3} for slot in np.transpose(levels))
    assert set(np.ravel(players)) == {2, 4}
    assert np.mean(np.equal(players, 4)) == pytest.approx(0.25, abs=0.12)


def test_two_and_four_players_share_a_batch(aimed):
    outcome = aimed.start(players=[2, 4, 4, 2]).step()
    assert outcome.valid.sum(axis=1).tolist() == [2, 4, 4, 2]
    assert aimed.seen.owner[:2, 0, :4].tolist() == [[0, -1, -1, 1], [0, 1, 2, 3]]


def test_nothing_reveals_a_comet_before_it_appears(aimed):
    aimed.start(level=[0, 3, 0, 3], players=[2, 2, 4, 4], play_out=1)
    rng, action, launches = np.random.default_rng(0), aimed.hold(), 0

    def twins_agree(tree):
        return all(np.array_equal(leaf[::2], leaf[1::2]) for leaf in jax.tree.leaves(tree))

    for step in range(1, 51):
        outcome = aimed.step(action)
        launches += outcome.stats["launches"].sum()
        assert twins_agree((aimed.state.orders, outcome))
        assert twins_agree(aimed.seen) == (step < 50)
        mask, targets = aimed.seen.masks["target"][::2, 0, 1:], aimed.seen.candidates[::2, 0]
        rank = (mask * rng.random(mask.shape)).argmax(axis=1, keepdims=True)
        target = np.take_along_axis(mask * (1 + targets), rank, axis=1)
        action[..., 0], action[..., 1] = target.repeat(2, axis=0), 1
    assert launches > 200


def test_the_size_head_sends_its_share_rounded_up(aimed, scene):
    planets = [(0, 10, 10, 10), (1, 90, 10, 10), (-1, 30, 10, 5), (-1, 70, 10, 5)]
    outcome = aimed.start().place(scene(planets)[0]).step({0: (3, 1), 1: (4, 0), 2: (1, 0)})
    assert aimed.state.board.flying[0].tolist() == [3, 10, 0, 0]
    assert outcome.stats["launches"][0].tolist() == [1, 1, 0, 0]
    assert not outcome.stats["blocked_launches"].any()


def test_a_launch_into_the_sun_is_counted_and_recorded_as_blocked(aimed, scene):
    planets = [(0, 10, 10, 10), (-1, 20, 50, 5), (1, 80, 50, 10), (-1, 30, 10, 5)]
    outcome = aimed.start().place(scene(planets)[0]).step({0: (4, 0), 2: (2, 1)})
    assert outcome.stats["launches"][0].tolist() == [1, 0, 0, 0]
    assert outcome.stats["blocked_launches"][0].tolist() == [0, 1, 0, 0]
    assert kaggle_blocked(aimed.env.moves(aimed.state), 2, 4)[0] == [[], [[2, 1, 3]]]
    aimed.step()
    assert kaggle_blocked(aimed.env.moves(aimed.state), 2, 4)[0] == [[], []]


def test_games_of_state_version_2_get_no_blocked_launches(aimed):
    def as_dicts(tree):
        named = hasattr(tree, "_fields")
        return {name: as_dicts(part) for name, part in tree._asdict().items()} if named else tree

    today, stored = (as_dicts(aimed.start().state) for _ in range(2))
    del stored["blocked"]
    chex.assert_trees_all_equal(aimed.env.migrate(stored, 2), today, strict=True)


def test_angle_bins_send_everything_and_losses_are_counted(raw, scene):
    assert [(head.name, head.options) for head in raw.env.spec.heads] == [
        ("angle", ("hold", "0", "90", "180", "270"))
    ]
    planets = [(0, 50, 38.5, 7), (1, 20, 1.5, 9), (1, 80, 80, 5)]
    outcome = raw.start().place(scene(planets)[0]).step({0: 2, 1: 4, 2: 1})
    names = ["launches", "fleet_overflow", "ships_lost_to_sun", "ships_lost_to_edge"]
    expected = [[1, 1, 0, 0], 1, [7, 0, 0, 0], [0, 9, 0, 0]]
    assert [outcome.stats[name][0].tolist() for name in names] == expected
    assert raw.state.board.ships[0, :3].tolist() == [1, 1, 6]


def test_a_bot_drives_only_its_own_seat_in_its_own_game(raw, scene):
    raw.start().place(scene([(0, 5, 5, 50), (1, 95, 5, 50)])[0]).step()
    assert raw.state.board.flying[:, :2].tolist() == [[0, 0], [0, 0], [0, 0], [0, 25]]


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("name", ["aimed", "raw"])
def test_reset_and_step_give_the_same_types(request, name, x64):
    driver = request.getfixturevalue(name).start()
    env, keys, settings = driver.env, driver.keys(), driver.settings

    def types(tree):
        return jax.tree.map(lambda leaf: (leaf.shape, leaf.dtype.name, leaf.weak_type), tree)

    with jax.enable_x64(x64):
        first = jax.eval_shape(env.reset, keys, settings)
        *second, outcome = jax.eval_shape(env.step, first[0], driver.hold(), keys, settings)
    assert types(first) == types(tuple(second))
    dtypes = {leaf.dtype.name for leaf in jax.tree.leaves((first[1], outcome))}
    assert dtypes == {"bool", "int32", "float32"}
    assert first[1].entities.shape == (GAMES, 1, BODIES, len(env.spec.entity_features))


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ({"episode_steps": 1}, "episode_steps"),
        ({"ship_speed": 0}, "ship_speed"),
        ({"comet_speed": math.nan}, "comet_speed"),
        ({"fleet_capacity": 0}, "fleet_capacity"),
        ({"four_player_share": 1.5}, "four_player_share"),
        ({"targets": BODIES}, "targets"),
        ({"angle_bins": -1}, "angle_bins"),
        ({"shares": []}, "shares"),
        ({"shares": [1.0, 2.0]}, "shares.1"),
        ({"cut": {"share": 0.2}}, "cut.share"),
        ({"cut": {"turns": 0}}, "cut.turns"),
        ({"cut": {"play_out": -0.1}}, "cut.play_out"),
    ],
)
def test_a_bad_value_is_refused_by_name(options, key):
    with pytest.raises(UserError, match=f"env.{key} must"):
        rtsjax.make("orbitwars", **options)


def test_only_our_own_maps_promise_a_number_of_bodies():
    class Crowded(OrbitWars):
        def level(self, seed):
            return super().level(seed)

    assert (OrbitWars().occupancy().most, Crowded().occupancy().most) == (44, None)
