from unittest import mock

import jax
import numpy as np
import pytest

import rtsjax
from envs_bridged.openfront.replays import frames
from envs_bridged.openfront.replays.stories import stories
from envs_native.openfront.viewer import opinions, territories, thinning

EXPAND = {"type": "attack", "targetID": None, "troops": 5000}
ATTACK = {"name": "attack", "player": 1, "by": 0}


def test_each_decision_has_its_order_and_the_policys_opinion(write_record, untrained):
    (story,) = stories([write_record()], rtsjax.load(untrained))
    assert story.times == [290, 302, 322, 342, 362]
    given = [[{"name": "spawn", "at": [20, 12], "by": 0}], [], [ATTACK], [], []]
    assert [frame["orders"] for frame in story.frames] == given
    spawn, later = (frame["opinions"][0] for frame in story.frames[:2])
    heat = territories.decode_runs(spawn["site"]["heat"], story.board["blocks"][1])
    assert np.argwhere(heat).tolist() == [[1, 2], [1, 3]]
    assert (spawn["site"]["best"], spawn["site"]["peak"], spawn["aim"]) == ([20, 12], 0.5, None)
    # Waiting has a logit of 1, and attacking 0.
    assert later == {
        "value": 0.25,
        "win": 0.75,
        "orders": [("wait", 0.731), ("attack", 0.269)],
        "aim": {"order": "attack", "chance": 0.269, "targets": [(1, 1.0)]},
        "site": None,
    }
    assert story.players[0].win == [0.75] * 5


def test_an_unlikely_order_has_no_targets(write_record, untrained, monkeypatch):
    monkeypatch.setattr(opinions, "LIKELY", 0.27)
    (story,) = stories([write_record()], rtsjax.load(untrained))
    opinion = story.frames[1]["opinions"][0]
    assert opinion["orders"][1] == ("attack", 0.269) and opinion["aim"] is None


def test_a_policys_memory_takes_every_step_once_whichever_are_shown(
    write_record, untrained, monkeypatch
):
    policy = rtsjax.load(untrained)
    policy.params["core"] = jax.tree.map(lambda leaf: leaf + 0.01, policy.params["core"])
    actors = [policy.actor(), policy.actor()]
    monkeypatch.setattr(type(policy), "actor", mock.Mock(side_effect=actors))
    record, counts = write_record(), []
    for most in (300, 3):
        monkeypatch.setattr(thinning, "FRAMES", most)
        counts.append(len(next(stories([record], policy)).frames))
    assert counts == [5, 3] and actors[0].memory.any()
    np.testing.assert_array_equal(actors[0].memory, actors[1].memory)


def test_a_thinned_game_keeps_the_decisions_that_gave_orders(write_record, monkeypatch):
    """The spans are 302, 322 and 342; 362, 382 and 402; and 422, 442 and 462."""
    monkeypatch.setattr(thinning, "FRAMES", 5)
    record = write_record(count=482, more={350: EXPAND, 410: EXPAND})
    (story,) = stories([record], None)
    assert story.times == [290, 322, 402, 422, 482]
    expand = {"name": "expand", "amount": "5,000 troops", "by": 0}
    given = [[ATTACK, expand | {"later": 350}], [expand], [], []]
    assert [frame["orders"] for frame in story.frames[1:]] == given


@pytest.mark.parametrize(
    ("intent", "words"),
    [
        ({"type": "allianceRequest", "recipient": "b"}, "ally Bo"),
        ({"type": "embargo", "targetID": "b", "action": "stop"}, "lift embargo Bo"),
        ({"type": "donate_gold", "recipient": "b", "gold": 1200}, "give gold Bo (1,200 gold)"),
        ({"type": "build_unit", "unit": "Port", "tile": 23}, "build port at 3, 2"),
        ({"type": "build_unit", "unit": "Atom Bomb", "tile": 23}, "launch atom bomb at 3, 2"),
        (EXPAND, "expand (5,000 troops)"),
    ],
)
def test_an_intent_is_named_as_the_policys_order(intent, words):
    assert frames.describe(intent, {"b": "Bo"}, width=10) == words


def test_a_large_map_is_sampled(write_record, monkeypatch):
    monkeypatch.setattr(territories, "SIDE", 32)
    (story,) = stories([write_record()], None)
    assert (story.board["shape"], story.board["step"], story.size) == ([16, 32], 2, (64, 32))
    assert 48 <= story.frames[0]["names"][0][1] < 56  # The bot's columns.
