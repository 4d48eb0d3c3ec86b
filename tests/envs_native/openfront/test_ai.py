"""What bots and nations decide, against the engine's rules and odds.

The player under test is row 1. It has 100,000 troops of a cap of 125,000, so it can spare 62,500
against a player and 87,500 for free land.
"""

from functools import partial
from itertools import pairwise

import jax
import numpy as np
import pytest

from envs_native.openfront import diplomacy, situation, tribes
from envs_native.openfront.dice import Dice
from envs_native.openfront.nations import alliances, attacks, tempers
from envs_native.openfront.nations.tempers import EASY, HARD, IMPOSSIBLE, MEDIUM
from envs_native.openfront.scene import BOT, HUMAN, NATION
from envs_native.openfront.situation import ANYWHERE, Habits, Situation
from envs_native.openfront.structures import NEVER

ROWS, OWN, SPARE = 8, slice(1, 2), 62_500
KEYS = jax.random.split(jax.random.key(0), 4000)
approx = partial(pytest.approx, abs=0.03)  # Of a share of those: nearly four standard errors.
HABITS = Habits(
    *np.ones((2, ROWS), int), *np.outer([0.5, 0.3, 0.1], np.ones(ROWS)), np.ones(ROWS, bool)
)


def world(*others, difficulty=EASY, troops=100_000, free=False, tick=5000):
    """What row 1 sees, and its relations. The `others` are from row 2 on: see `player`."""
    rows = [player(0, kind=0, touches=free), player(troops, kind=NATION, touches=False), *others]
    absent = ROWS - len(rows)
    rows += [player(0, kind=0, touches=False)] * absent
    c = {name: np.array([row[name] for row in rows]) for name in rows[0]}

    def own_row(values):
        return np.outer(np.arange(ROWS) == 1, values)

    fights = np.float32(own_row(c["attacks"]).T)
    fights[-1] += c["besieged"]
    seen = Situation(
        tick=np.int32(tick),
        ticks=np.int32(20),
        difficulty=np.int32(difficulty),
        due=np.ones(ROWS, bool),
        kind=c["kind"],
        alive=c["kind"] > 0,
        traitor=c["traitor"],
        home=np.outer(c["away"], [1, 0]),
        tiles=np.float32(c["tiles"]),
        troops=np.float32(c["troops"]),
        cap=np.float32(c["cap"]),
        attacks=fights,
        touches=own_row(c["touches"]),
        near=own_row(c["touches"]),
        sails=own_row(c["away"] > 0),
        allied=own_row(c["allied"]) | own_row(c["allied"]).T,
    )
    return seen, np.float32(c["relation"])


def player(troops, **details):
    """A neighbouring nation, or one that is `away` by sea. It `attacks` row 1 with so many."""
    usual = {"troops": troops, "kind": NATION, "tiles": 1000, "cap": 125_000, "away": 0}
    usual |= {"touches": "away" not in details, "allied": False, "traitor": False}
    return usual | {"relation": 0, "attacks": 0, "besieged": 0} | details


def bot(troops, **details):
    return player(troops, kind=BOT, **details)


@jax.jit
@partial(jax.vmap, in_axes=(0, None, None))
def _decide(key, seen, relation):
    dice, temper = Dice(key), tempers.temper(seen.difficulty)
    ties = diplomacy.init_diplomacy(ROWS, ROWS)
    ties = ties._replace(relation=ties.relation.at[1].set(relation))
    turn = attacks.decide(seen, HABITS, ties.relation[OWN], temper, dice, OWN)
    gestures = alliances.gestures(seen, ties, turn, temper, dice, OWN)
    decided = {"nation": turn.moves, "gestures": gestures}
    decided["bot"], decided["looks"] = tribes.decide(seen, HABITS, dice, OWN)
    return jax.tree.map(lambda leaf: leaf[0], decided)


def decide(*others, **settings):
    """Row 1's turn under each of KEYS, as a nation and as a bot."""
    return jax.device_get(_decide(KEYS, *world(*others, **settings)))


def targets(moves):
    """By row: the share of turns on which it is attacked on land, and with how many troops."""
    shares, troops = (moves.sent > 0).mean(axis=0), moves.sent.max(axis=0)
    return {row: (shares[row], round(troops[row])) for row in np.flatnonzero(shares).tolist()}


def victims(*others, **settings):
    return {
        row: troops for row, (_, troops) in targets(decide(*others, **settings)["nation"]).items()
    }


def test_an_ai_has_one_turn_in_each_period():
    habits = HABITS._replace(period=np.arange(ROWS) * 9 + 30, phase=np.arange(ROWS) * 7)
    due = jax.jit(jax.vmap(lambda tick: situation.due(habits, tick, 20)))(np.arange(0, 6000, 20))
    np.testing.assert_allclose(np.sum(due, axis=0), 6000 / habits.period, atol=1)


@pytest.mark.parametrize("ai", ["bot", "nation"])
def test_free_land_comes_first(ai):
    turn = decide(player(10, attacks=500), free=True)
    assert targets(turn[ai]) == {0: (1, 87_500)}
    assert turn["looks"].all()


def test_a_bot_strikes_back_at_its_largest_attacker_and_looks_for_free_land_no_more():
    turn = decide(bot(10), player(10, attacks=10), bot(10, attacks=20))
    assert targets(turn["bot"]) == {4: (1, SPARE)}
    assert not turn["looks"].any()


def test_a_bot_waits_for_its_trigger():
    assert targets(decide(bot(10), troops=62_499)["bot"]) == {}
    assert targets(decide(bot(10), troops=62_500)["bot"]) == {2: (1, 25_000)}


def test_a_bot_passes_over_a_nation_half_the_time_and_an_ally_always():
    found = targets(decide(bot(10), player(10), player(10, allied=True))["bot"])
    assert found == {2: (approx(0.75), SPARE), 3: (approx(0.25), SPARE)}


def test_a_bot_prefers_a_traitor_to_free_land_one_time_in_three():
    found = targets(decide(player(10, traitor=True), free=True)["bot"])
    assert found == {0: (approx(2 / 3), 87_500), 2: (approx(1 / 3), SPARE)}


def test_a_nation_opens_with_half_its_troops():
    assert victims(free=True, tick=0) == {0: 50_000}


@pytest.mark.parametrize(("troops", "share"), [(37_000, 0), (50_000, 0.09), (62_500, 0.9)])
def test_a_nation_keeps_its_reserve_and_below_its_trigger_attacks_one_time_in_ten(troops, share):
    """On one turn in ten it sends a boat to anywhere instead."""
    moves = decide(player(10), troops=troops)["nation"]
    assert moves.sent.any(axis=1).mean() == approx(share)
    assert (moves.sails == ANYWHERE).mean() == approx(0.1)


# Row 2 is the weakest. Each of these suits one strategy alone.
WEAKEST = player(20_000)
SUITED = {
    "bots": bot(21_000),
    "retaliate": player(30_000, attacks=1000),
    "betray": player(9000, allied=True),
    "hated": player(31_000, relation=-60),
    "traitor": player(32_000, traitor=True),
    "feeble": player(33_000, cap=250_000),
    "victim": player(34_000, besieged=18_000),
}
PREFERRED = {
    EASY: ["bots", "retaliate", "betray", "hated"],
    MEDIUM: ["bots", "retaliate", "betray", "hated", "traitor"],
    HARD: ["bots", "retaliate", "betray", "traitor", "hated", "feeble", "victim"],
    IMPOSSIBLE: ["retaliate", "bots", "feeble", "traitor", "betray", "victim", "hated"],
}


@pytest.mark.parametrize("difficulty", PREFERRED)
def test_a_nation_tries_its_strategies_in_the_engines_order(difficulty):
    names = PREFERRED[difficulty]
    for name, other in SUITED.items():
        assert [*victims(WEAKEST, other, difficulty=difficulty)] == [3 if name in names else 2], (
            name
        )
    for first, second in pairwise(names):
        others = WEAKEST, SUITED[second], SUITED[first]
        assert [*victims(*others, difficulty=difficulty)] == [4], first


@pytest.mark.parametrize(
    ("details", "most"), [({}, 99_999), ({"traitor": True}, 119_000), ({"relation": -60}, 300_000)]
)
def test_how_strong_a_player_a_nation_takes_on(details, most):
    assert victims(player(most, **details), difficulty=MEDIUM) == {2: SPARE}
    assert victims(player(most + 1001, **details), difficulty=MEDIUM) == {}


@pytest.mark.parametrize(("difficulty", "nerve"), [*enumerate([0.25, 0.75, 1, 1])])
def test_easier_nations_often_spare_a_human_unless_it_attacks(difficulty, nerve):
    for attack, share in ((0, nerve), (1000, 1)):
        turn = decide(player(20_000, kind=HUMAN, attacks=attack), difficulty=difficulty)
        assert targets(turn["nation"]) == {2: (approx(0.9 * share), SPARE)}


@pytest.mark.parametrize(("difficulty", "sent"), [*enumerate([SPARE, SPARE, 32_500, 19_000])])
def test_harder_nations_keep_troops_against_their_strongest_neighbour(difficulty, sent):
    assert victims(WEAKEST, player(90_000), difficulty=difficulty) == {2: sent}


def test_a_hard_nation_sends_no_token_force_but_matches_an_attack():
    assert victims(WEAKEST, player(130_000), difficulty=HARD) == {}  # It could send 2,500.
    assert victims(WEAKEST, player(130_000, attacks=9000), difficulty=HARD) == {3: 9000}


@pytest.mark.parametrize(
    ("difficulty", "expected"),
    [
        (EASY, {3: (0.9, SPARE)}),
        (MEDIUM, {3: (0.9, 12_000), 2: (0.45, 8000)}),
        (HARD, {3: (0.9, 12_000), 2: (0.9, 8000), 4: (0.9, 16_000)}),
        (IMPOSSIBLE, {3: (0.9, 12_000), 2: (0.9, 8000), 4: (0.9, 16_000), 5: (0.9, 26_500)}),
    ],
)
def test_a_nation_raids_the_thinnest_bots_with_four_times_their_troops(difficulty, expected):
    bots = bot(2000), bot(3000, tiles=3000), bot(4000), bot(10_000)
    found = targets(decide(*bots, difficulty=difficulty)["nation"])
    assert found == {row: (approx(share), troops) for row, (share, troops) in expected.items()}


@pytest.mark.parametrize(("difficulty", "share"), [(EASY, 0), (MEDIUM, 1)])
def test_a_nation_without_neighbours_sails_at_the_nearest_weaker_player(difficulty, share):
    others = player(10, away=900), player(10, away=300), player(200_000, away=50)
    moves = decide(*others, difficulty=difficulty)["nation"]
    assert (moves.sails == 3).mean() == share
    assert (moves.sails == ANYWHERE).mean() == approx(0.2 * (1 - share))
    np.testing.assert_allclose(moves.cargo[moves.sails != situation.NO_BOAT], 20_000)


@pytest.mark.parametrize(
    ("ally", "alone", "betrayers"),
    [
        (player(10_000, cap=40_000), False, [EASY, MEDIUM]),
        (player(10_000, cap=40_000, kind=HUMAN), False, [MEDIUM]),
        (player(24_000), False, [HARD, IMPOSSIBLE]),
        (player(110_000, traitor=True), False, [MEDIUM, HARD, IMPOSSIBLE]),
        (player(33_000), True, [MEDIUM, HARD, IMPOSSIBLE]),
        (player(33_000), False, []),
    ],
    ids=["tiny", "tiny human", "drained", "traitor", "only neighbour", "sound"],
)
def test_which_ally_a_nation_betrays(ally, alone, betrayers):
    others = [ally | {"allied": True}] + [player(100_000, allied=True)] * (not alone)
    turns = [decide(*others, difficulty=difficulty) for difficulty in range(4)]
    assert [k for k, turn in enumerate(turns) if turn["gestures"].betrays[:, 2].any()] == betrayers


@pytest.mark.parametrize(
    ("other", "tick", "shares"),
    [
        (player(95_000), 5000, [1, 1, 1, 1]),
        (player(10_000), 5000, [0, 0, 0, 0]),
        (player(10_000), 500, [0.9, 0.7, 0.5, 0.3]),
        (player(10_000), 2000, [0.9, 0, 0, 0]),
        (player(75_000, tiles=100), 5000, [1, 0.5, 0, 0]),
        (player(55_000, tiles=850), 5000, [1, 0.5, 0, 0]),
        (player(10_000, relation=60), 5000, [1, 1, 0.83, 0.67]),
        (player(95_000, relation=-10), 5000, [0, 0, 0, 0]),
        (player(95_000, traitor=True), 5000, [0.1] * 4),
        (player(260_000, relation=-10), 5000, [0, 1, 0, 1]),
        (player(110_000, relation=-10, cap=260_000), 5000, [0, 0, 1, 1]),
    ],
    ids=[
        *("equal", "weak", "early", "less early", "fewer troops", "fewer tiles", "friend"),
        *("distrusted", "traitor", "feared for its troops", "feared for its cap"),
    ],
)
def test_how_often_a_nation_accepts_an_alliance(other, tick, shares):
    for difficulty, confusion in enumerate([1 / 10, 1 / 20, 1 / 40, 0]):
        gestures = decide(other, difficulty=difficulty, tick=tick)["gestures"]
        expected = confusion / 2 + (1 - confusion) * shares[difficulty]
        assert gestures.accepts[:, 2].mean() == approx(expected), difficulty
        assert (gestures.rejects != gestures.accepts).all()


@pytest.mark.parametrize(("allies", "share"), [(1, 1), (2, 0.5), (3, 0)])
def test_an_impossible_nation_has_enough_with_two_or_three_allies(allies, share):
    others = player(95_000), *[player(10, away=100, allied=True)] * allies
    assert decide(*others, difficulty=IMPOSSIBLE)["gestures"].accepts[:, 2].mean() == approx(share)


def test_an_impossible_nation_keeps_one_neighbour_to_attack():
    for allied in (False, True):
        gestures = decide(player(95_000), player(10, allied=allied), difficulty=IMPOSSIBLE)[
            "gestures"
        ]
        assert gestures.accepts[:, 2].mean() == (not allied)


@pytest.mark.parametrize(("difficulty", "asked"), [(EASY, [2, 3]), (MEDIUM, [2])])
def test_a_nation_asks_a_neighbour_one_time_in_30_and_a_bot_only_on_easy(difficulty, asked):
    others = player(95_000), bot(95_000), player(95_000, away=100)
    asks = decide(*others, difficulty=difficulty)["gestures"].asks.mean(axis=0)
    assert np.flatnonzero(asks).tolist() == asked
    assert asks[2] == pytest.approx(0.9 / 30, abs=0.01)


@jax.jit
def revised(seen, ties):
    return alliances.embargoes(seen, ties, tempers.temper(seen.difficulty), OWN)


@pytest.mark.parametrize(
    ("difficulty", "kept"), [*enumerate([[2, 3], [2, 3], [2, 3, 4], [2, 3, 4, 5]])]
)
def test_a_nation_embargoes_those_it_hates_and_harder_ones_forgive_later(difficulty, kept):
    seen, relation = world(
        *(player(10, relation=r) for r in (-60, -10, 0, 60)), difficulty=difficulty
    )
    ties = jax.tree.map(np.array, diplomacy.init_diplomacy(ROWS, ROWS))
    ties.relation[1], ties.embargo[1, 3:6] = relation, NEVER
    embargo = revised(seen, ties).embargo[1]
    assert np.flatnonzero(embargo > seen.tick).tolist() == kept
