import json

import numpy as np
import pytest

from rtsjax.arena.config import LeagueConfig
from rtsjax.arena.league import League, pfsp
from rtsjax.base.errors import UserError
from rtsjax.config import build


def league(bots=("bot",), **keys):
    config = build(LeagueConfig, keys, {"mains": 1, "min_games": 10, "phase_updates": 100})
    return League(config, bots, [])


def named(subject, name):
    return next(member for member in subject.members if member.name == name)


def play(subject, name, updates=1, **rates):
    """The last of the updates has 20 games against each opponent."""
    results = {named(subject, other).number: [rate] * 20 for other, rate in rates.items()}
    for left in reversed(range(updates)):
        subject.record(named(subject, name), {} if left else results)


def chances(subject, name):
    found = subject.opponent_probs(named(subject, name))
    assert found.sum() == pytest.approx(1)
    return {m.name: round(p, 4) for m, p in zip(subject.members, found, strict=True) if p}


@pytest.mark.parametrize(
    ("weighting", "weights"),
    [
        ("squared", [0.64, 0.25, 0.01]),
        ("variance", [0.16, 0.25, 0.09]),
        ("normal", [0.5, 0.5, 0.1]),
    ],
)
def test_the_three_weightings(weighting, weights):
    np.testing.assert_allclose(pfsp([0.2, 0.5, 0.9], weighting), np.divide(weights, sum(weights)))
    np.testing.assert_allclose(pfsp([1, 1], weighting), [0.5, 0.5])  # All weights are zero.


def test_a_main_plays_itself_and_those_that_it_loses_to():
    subject = league()
    assert chances(subject, "main_0") == {"main_0": 0.5, "start": 0.25, "bot": 0.25}
    play(subject, "main_0", start=0.75, bot=0.25)
    assert chances(subject, "main_0") == {"main_0": 0.5, "start": 0.05, "bot": 0.45}


def test_a_main_that_beats_everyone_still_has_opponents():
    subject = league()
    play(subject, "main_0", start=1, bot=1)
    assert chances(subject, "main_0") == {"main_0": 0.5, "start": 0.25, "bot": 0.25}


def test_a_few_games_say_nothing():
    subject = league(min_games=21)
    play(subject, "main_0", start=1, bot=0)
    assert (subject.win_rates() == 0.5).all()


def test_a_main_far_behind_another_meets_its_snapshots():
    subject = league(mains=2, self_play=1.0)
    subject.snapshot(named(subject, "main_1"))
    play(subject, "main_0", main_1=0.35)
    assert chances(subject, "main_0") == {"main_0": 0.5, "main_1": 0.5}
    play(subject, "main_0", main_1=0.2, start=1)
    assert chances(subject, "main_0") == {"main_0": 0.5, "main_1-0": 0.5}


def test_exploiters_meet_whom_they_are_for():
    subject = league()
    assert chances(subject, "main_exploiter_0") == {"main_0": 0.525, "start": 0.475}
    play(subject, "main_exploiter_0", main_0=0.1)
    assert chances(subject, "main_exploiter_0") == {"main_0": 0.05, "start": 0.95}
    play(subject, "league_exploiter_0", start=0.875, bot=0)
    assert chances(subject, "league_exploiter_0") == {"main_0": 0.05, "start": 0.19, "bot": 0.76}


@pytest.mark.parametrize(
    ("name", "updates", "rates", "ripe"),
    [
        ("main_0", 100, {}, True),
        ("main_0", 49, {"start": 1, "bot": 1}, False),
        ("main_0", 50, {"start": 0.75, "bot": 0.75}, True),
        ("main_0", 99, {"start": 1, "bot": 0.65}, False),
        ("league_exploiter_0", 49, {"start": 1, "bot": 1}, False),
        ("main_exploiter_0", 1, {"main_0": 0.75}, True),
        ("main_exploiter_0", 99, {"main_0": 0.65, "start": 1, "bot": 1}, False),
    ],
)
def test_when_a_snapshot_is_due(name, updates, rates, ripe):
    subject = league()
    play(subject, name, updates, **rates)
    assert subject.snapshot_due(named(subject, name)) == ripe


def test_a_learners_results_fade_and_its_snapshots_stay():
    subject = league()
    play(subject, "main_0", bot=0.75)
    subject.snapshot(subject.members[0])
    bot = named(subject, "bot").number
    for left in (0.5**0.5, 0.5, 0.5):  # The last 10 games stay.
        play(subject, "main_0", updates=25)
        assert subject.points[[0, bot], [bot, 0]] == pytest.approx([15 * left, 5 * left])
        assert subject.win_rates()[0, bot] == pytest.approx(0.75)
    assert subject.points[[-1, bot], [bot, -1]].tolist() == [15, 5]


@pytest.mark.parametrize(("reset_to", "origin"), [("start", "start"), ("main", "main_0-1")])
def test_who_is_reset_and_to_what(reset_to, origin):
    subject, rng = league(reset_to=reset_to), np.random.default_rng(0)
    play(subject, "main_0")
    subject.snapshot(subject.members[0])
    play(subject, "main_exploiter_0", main_0=1)
    resets = [[subject.reset(each, rng) for _ in range(400)] for each in subject.learners]
    assert [np.mean([*map(bool, each)]) for each in resets] == [0, 1, pytest.approx(0.25, abs=0.06)]
    assert {each.name for each in resets[1]} == {origin}
    assert not subject.points.any()


def test_updates_are_shared_out_and_a_main_can_be_frozen():
    for share, expected in [(0.6, [12, 4, 4]), (0, [0, 10, 10]), (1, [20, 0, 0])]:
        subject = league(main_share=share)
        for _ in range(20):
            subject.record(subject.next_learner(), {})
        assert [member.updates for member in subject.learners] == expected


def test_elo_counts_from_the_start():
    subject = league()
    for _ in range(100):
        play(subject, "main_0", start=0.75, bot=0.5)
    assert subject.elo()[[0, 3, 4]] == pytest.approx([191, 0, 191], abs=1)  # 400 log10(3)


def test_the_weakest_snapshots_retire_unless_they_are_in_a_game():
    subject = league(max_snapshots=3)
    for rate in (0.1, 0.2, 0.9, 0.8, 0.0):
        subject.points *= np.arange(len(subject.members)) > 0
        subject.points[0] = 0
        play(subject, "main_0", bot=rate)
        subject.snapshot(subject.members[0])
    subject.retire(busy=[named(subject, "main_0-1").number])
    assert [member.name for member in subject.members[5:]] == ["main_0-1", "main_0-3", "main_0-5"]
    assert subject.win_rates()[5:, 4] == pytest.approx([0.1, 0.9, 0])
    again = league(max_snapshots=3)
    again.restore(json.loads(json.dumps(subject.stored())))
    assert again.snapshot(again.members[0]).number == 10


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"goals": {"main_0": "a"}}, "each key of league.goals"),
        ({"main_share": 0, "main_exploiters": 0, "league_exploiters": 0}, "nobody would learn"),
        ({"main_weighting": "hard"}, "squared, variance, normal"),
    ],
)
def test_bad_rules_are_refused(keys, message):
    with pytest.raises(UserError, match=message):
        league(**keys)
