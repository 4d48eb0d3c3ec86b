"""Alliances from the request to their end, against the engine's rules."""

import numpy as np
import pytest

from .positions import (
    BOT_ROW,
    NATION_ROW,
    WAIT,
    add_alliance,
    allied,
    grown,
    halves,
    play,
    position,
)


def at(order, player):
    return order, {"player": player, "share": 0.5}


def neighbours(other=2, **settings):
    return position(halves(1, other), [100_000] * 5, **settings)


def allies(other=2, ticks=3000, **settings):
    board = neighbours(other, **settings)
    add_alliance(board, 1, other, ticks)
    return board


def test_a_request_in_return_makes_friends_for_five_minutes():
    asked = play(neighbours(), at("ally", 2))
    assert asked.ties.pending[1, 2] and not allied(asked, 1, 2)
    board = play(asked, WAIT, at("ally", 1))
    assert board.ties.ends[1, 2] == board.ties.ends[2, 1] == 120 + 3000
    assert not board.ties.pending.any()
    assert board.ties.relation[[1, 2], [2, 1]].tolist() == [100 - 20 * 0.05] * 2


@pytest.mark.parametrize(("steps", "accepted"), [(10, True), (12, False)])
def test_a_request_lapses_after_200_ticks(steps, accepted):
    board = play(play(neighbours(), at("ally", 2), steps=steps), WAIT, at("ally", 1))
    assert allied(board, 1, 2) == accepted


def test_a_rejected_request_can_be_made_again_300_ticks_after_it():
    board = play(play(neighbours(), at("ally", 2)), WAIT, at("reject", 1), steps=13)
    assert (board.tick, board.ties.pending.any()) == (380, False)
    board = play(board, at("ally", 2))
    assert not board.ties.pending.any()
    assert play(board, at("ally", 2)).ties.pending[1, 2]


def test_a_request_cannot_be_rejected_before_it_is_seen():
    assert play(neighbours(), at("ally", 2), at("reject", 1)).ties.pending[1, 2]


def test_an_attack_rejects_its_targets_request():
    board = play(play(neighbours(), at("ally", 2)), WAIT, at("attack", 1))
    assert not board.ties.pending.any()


@pytest.mark.parametrize("player", [0, 1, 3], ids=["nobody", "itself", "dead"])
def test_only_another_living_player_can_be_asked(player):
    ties = play(neighbours(), at("ally", player)).ties
    assert not ties.pending.any() and not ties.ends.any()


@pytest.mark.parametrize("awake", [(), (BOT_ROW,)])
def test_a_bot_accepts_on_its_turn(awake):
    board = position(halves(1, BOT_ROW), awake=awake)
    assert allied(play(board, at("ally", BOT_ROW), steps=2), 1, BOT_ROW) == bool(awake)


@pytest.mark.parametrize(("relation", "accepted"), [(0, True), (-30, False)])
def test_a_nation_answers_on_its_turn(relation, accepted):
    """An Impossible one takes an equal whom it has nothing against, and is never confused."""
    board = position(halves(1, NATION_ROW), [9000] * 4, awake=[NATION_ROW], difficulty=3)
    board.ties.relation[NATION_ROW, 1] = relation
    board = play(board, at("ally", NATION_ROW), steps=2)
    assert allied(board, 1, NATION_ROW) == allied(board, NATION_ROW, 1) == accepted
    assert not board.ties.pending.any()


def test_allies_cannot_attack_each_other_until_the_alliance_ends():
    board = play(allies(ticks=20), at("attack", 2))
    assert board.armies.tiles[1] == 4608
    assert board.armies.troops[1] == pytest.approx(grown(100_000, 4608, 20), abs=2)
    board = play(board, at("attack", 2))
    assert board.armies.tiles[1] > 4608
    assert not board.ties.pardon.any()


def test_a_new_alliance_brings_an_attack_home_whole_and_lifts_the_embargo():
    board = neighbours()
    board.armies.attacks[1, 2], board.ties.embargo[2, 1] = 40_000, 3000
    board = play(board, at("ally", 2), at("ally", 1))
    assert not board.armies.attacks.any() and (board.ties.embargo <= board.tick).all()
    expected = grown(grown(100_000, 4608, 1) + 40_000, 4608, 19)
    assert board.armies.troops[1] == pytest.approx(expected, abs=2)


@pytest.mark.parametrize(("friends", "left"), [(True, 576), (False, 0)])
def test_an_ally_is_not_annexed(friends, left):
    owner = halves(1, 2)
    owner[14:20, 3:9] = 3
    board = position(owner)
    if friends:
        add_alliance(board, 1, 3)
    assert play(board).armies.tiles[3] == left


def test_an_extension_needs_both_and_counts_from_the_second():
    board = play(allies(ticks=300), at("extend", 2))
    assert board.ties.ends[1, 2] == 400
    board = play(board, WAIT, at("extend", 1))
    assert board.ties.ends[1, 2] == board.ties.ends[2, 1] == 120 + 3000
    assert not board.ties.extending.any()


def test_an_extension_is_too_early_before_the_last_300_ticks():
    assert play(allies(ticks=320), at("extend", 2), at("extend", 1)).ties.ends[1, 2] == 420


@pytest.mark.parametrize(("ticks", "ends"), [(20, 100 + 3000), (0, 100)])
def test_a_bot_extends_an_alliance_unless_it_has_ended(ticks, ends):
    board = position(halves(1, BOT_ROW), awake=[BOT_ROW])
    add_alliance(board, 1, BOT_ROW, ticks)
    board.ties.extending[1, BOT_ROW] = True
    assert play(board).ties.ends[1, BOT_ROW] == ends


def test_a_traitor_is_marked_for_300_ticks_and_its_neighbours_mind():
    board = position(np.tile(np.repeat([2, 1, NATION_ROW, 3], 6), (24, 1)))
    add_alliance(board, 1, 2)
    board = play(board, at("betray", 2))
    assert not board.ties.ends.any()
    assert board.ties.pardon.tolist() == [0, 400, 0, 0, 0, 0]
    assert board.ties.relation[2:, 1].tolist() == [-99, 0, -39]  # After 20 ticks of forgetting.


def test_to_betray_a_traitor_or_a_stranger_is_no_treason():
    board = allies()
    board.ties.pardon[2] = 200
    board = play(board, at("betray", 2))
    assert not board.ties.ends.any() and not board.ties.pardon[1]
    board = play(neighbours(), at("betray", 2))
    assert not board.ties.pardon.any() and not board.ties.relation.any()


def test_a_traitors_tiles_cost_half():
    loyal, traitor = (position(halves(1, 2), [200_000]) for _ in range(2))
    traitor.ties.pardon[2] = 400
    prices = [play(board, at("attack", 2)).armies.price[1, 2] for board in (loyal, traitor)]
    assert prices == pytest.approx([80 * 0.48 * 0.6 * 0.966, 40 * 0.48 * 0.6 * 0.966], rel=0.01)


@pytest.mark.parametrize(("difficulty", "grudge"), [*enumerate([60, 70, 80, 100])])
def test_an_attack_brings_a_grudge_and_an_embargo_of_five_minutes(difficulty, grudge):
    ties = play(neighbours(NATION_ROW, difficulty=difficulty), at("attack", NATION_ROW)).ties
    assert ties.relation[NATION_ROW, 1] == -grudge + 20 * 0.05
    assert ties.embargo[NATION_ROW, 1] == 3100 and ties.embargo[1, NATION_ROW] <= 0


def test_an_attack_that_its_targets_own_cancels_brings_an_embargo_but_no_grudge():
    board = neighbours(NATION_ROW)
    board.armies.attacks[NATION_ROW, 1] = 50_001
    ties = play(board, at("attack", NATION_ROW)).ties
    assert ties.relation[NATION_ROW, 1] == 0 and ties.embargo[NATION_ROW, 1] == 3100


def test_an_embargo_lowers_its_victims_relation_by_20_until_it_ends():
    board = play(neighbours(NATION_ROW), at("attack", NATION_ROW))
    assert board.ties.relation[1, NATION_ROW] == -20 + 20 * 0.05
    board = neighbours(NATION_ROW)
    board.ties.embargo[1, NATION_ROW], board.ties.relation[NATION_ROW, 1] = 110, -30
    assert play(board).ties.relation[NATION_ROW, 1] == -10 + 20 * 0.05


def test_a_bots_attack_brings_no_embargo():
    board = neighbours(BOT_ROW, awake=[BOT_ROW])
    board.armies.attacks[1, BOT_ROW] = 100
    board = play(board)
    assert board.armies.attacks[BOT_ROW, 1] > 0
    assert (board.ties.embargo <= 0).all()


def test_a_nation_that_betrays_attacks_at_once_and_is_a_traitor():
    board = position(halves(1, NATION_ROW), [5000, 0, 0, 250_000], awake=[NATION_ROW], difficulty=1)
    add_alliance(board, 1, NATION_ROW)
    board = play(board)
    assert board.armies.attacks[NATION_ROW, 1] > 0
    assert board.ties.pardon[NATION_ROW] == 400
