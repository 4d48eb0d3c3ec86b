from unittest import mock

import jax
import numpy as np
import pytest

import rtsjax
from envs_bridged.openfront import tools
from envs_bridged.openfront.replays import frames
from envs_native.openfront.scene import UNITS
from rtsjax import replay
from rtsjax.base.errors import UserError
from tests.viewer import pages


def test_each_step_has_the_policys_outputs(write_record, untrained, strip):
    (game,) = frames.reels([write_record()], rtsjax.load(untrained))
    assert [frame["turn"] for frame in game["frames"]] == [290, 302, 322, 342, 362]
    given = [["Ann: spawn at 20, 12"], [], [f"Ann: attack {strip.rival}"], [], []]
    assert [frame["orders"] for frame in game["frames"]] == given
    spawn, later = (frame["opinions"][0] for frame in game["frames"][:2])
    heat = frames.decode_runs(spawn["heat"], spawn["columns"])
    assert np.argwhere(heat).tolist() == [[1, 2], [1, 3]]
    # Waiting has a logit of 1, and attacking 0.
    expected = {"value": 0.25, "win": 0.75, "orders": [("wait", 0.731), ("attack", 0.269)]}
    assert later == expected | {"aim": "attack", "targets": [(2, 1.0)]}


def test_the_command_fills_a_page_with_the_game_that_the_pages_tests_play(
    write_record, untrained, tmp_path
):
    write_record(count=702)
    assert replay.main(["view", "game.json", f"agent={untrained}"]) == 0
    (game,) = pages.unpack((tmp_path / "replay.html").read_text("utf-8"))
    assert game | {"agent": "untrained"} == pages.recorded("openfront")


def test_a_policys_memory_takes_every_step_once_whichever_are_shown(
    write_record, untrained, monkeypatch
):
    policy = rtsjax.load(untrained)
    policy.params["core"] = jax.tree.map(lambda leaf: leaf + 0.01, policy.params["core"])
    actors = [policy.actor(), policy.actor()]
    monkeypatch.setattr(type(policy), "actor", mock.Mock(side_effect=actors))
    record, counts = write_record(), []
    for most in (300, 4):
        monkeypatch.setattr(frames, "FRAMES", most)
        counts.append(len(next(frames.reels([record], policy))["frames"]))
    assert counts == [5, 2] and actors[0].memory.any()
    np.testing.assert_array_equal(actors[0].memory, actors[1].memory)


def test_a_long_game_on_a_large_map_is_sampled(write_record, monkeypatch):
    monkeypatch.setattr(frames, "FRAMES", 12)
    monkeypatch.setattr(frames, "SIDE", 32)
    (played,) = frames.reels([write_record(count=1001)], None)
    assert len(played["frames"]) <= 12 and played["frames"][-1]["turn"] == 1001
    assert (played["shape"], played["step"]) == ((16, 32), 2)


def test_a_record_that_cannot_be_shown_is_refused(write_record, untrained):
    with pytest.raises(UserError, match="differs at turn 0"):
        next(frames.reels([write_record("wrong.json", wrong=1)], None))
    with pytest.raises(UserError, match="no human seat"):
        next(frames.reels([write_record("bots.json", humans=[False])], rtsjax.load(untrained)))


def test_a_saved_game_is_viewed_on_the_engine(checkout, start, orders, tmp_path):
    env = rtsjax.make("openfront_engine", bots=3, nations=1, ticks=40)
    steps = [orders(("spawn", {"x": 84, "y": 44}))] + [orders(("expand", {}))] * 50
    opening = {key: [value] for key, value in start(cells=(64, 64)).items()}
    moves = {
        "start": opening,
        "orders": dict(zip(steps[0]._fields, np.stack(steps, 1), strict=True)),
    }
    tools.save_replay(env, path := tmp_path / "game.json", 0, ["Ann"], moves)
    assert "hashes match" in tools.verify_replay(path)
    (played,) = frames.reels([path], None)
    first, second, *_, last = played["frames"]
    assert first["orders"][0].startswith("Ann: spawn at") and "free land" in second["orders"][0]
    assert any(UNITS[kind] in ("City", "Port") for kind, *_ in last["units"])
