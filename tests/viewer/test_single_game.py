"""The replays and the page of a `SingleGame`."""

import dataclasses
import json
import math
from pathlib import Path

import jax
import numpy as np
import pytest
from own_parts import Tug

import rtsjax
from examples.own_viewer import WatchedCatch
from rtsjax.base.errors import UserError
from rtsjax.env import as_env, observation_shapes
from rtsjax.policy import Policy
from rtsjax.viewer import Event
from rtsjax.viewer.single_game import Replays
from tests.viewer.pages import unpack


class WatchedTug(Tug):
    def tools(self):
        def events(before, after, time):
            yield Event(time, "Pulls", f"From {before['lead']} to {after['lead']}", public=True)

        def curves(state):
            return {"Lead": np.array([1, -1, 1, -1]) * state["lead"]}

        return Replays(self, "start({draw() {}})", (1, 1), events, curves)


TOOLS = WatchedTug().tools()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Seats 0 and 2 pull rope 0, and the others rope 2. So the lead falls by 4 a turn."""
    folder = tmp_path_factory.mktemp("games")
    rtsjax.api.evaluate(WatchedTug(), ["weak", "strong"], {"games": 1, "replays": str(folder)})
    return folder / "game_0000.json"


def blank_policy():
    """It rests 1 time in 4, and its odds of winning are 3 to 1."""
    env = as_env(WatchedTug())
    policy = Policy("blank", None, env.spec, {"env": {"name": "tug"}, "model": {"depth": 1}})
    shapes = jax.eval_shape(lambda: policy.network.initial_params(0, observation_shapes(env)))
    params = jax.tree.map(lambda leaf: np.zeros(leaf.shape, np.float32), shapes)
    params["critic_out"]["bias"][1] = params["head_mood"]["logits"]["bias"][1] = math.log(3)
    return dataclasses.replace(policy, stored=params)


def test_a_drawing_and_events_get_the_rest(saved, tab, tmp_path):
    assert TOOLS.recognises(saved)
    assert TOOLS.verify_replay(saved).endswith("all 3 steps match; the places are [2, 1, 2, 1].")
    (tmp_path / "page.html").write_text(page := TOOLS.view_replays([saved], blank_policy()))
    assert unpack(page)[0]["frames"][2] == {"lead": -8, "turn": 2}
    tab.open(tmp_path / "page.html", "#turn=1&seat=1")
    assert "strong (seat 1, blue) and strong (seat 3, pink) won at turn 2" in tab.get("#verdict")
    assert tab.rows("players")[2] == ["1strong", "4", "4", "75%"]
    assert tab.rows("action") == [["mood: pull, rope: entity 2"]]
    ropes = [[f"rope: entity {rope}", "33%"] for rope in range(3)]
    assert tab.rows("choices") == [["mood: pull", "75%"], ["mood: rest", "25%"], *ropes]
    assert ("1", "From -4 to -8") in tab.events()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"game.lead": [0, -4, -7]}, "differs at step 2: the rules give another game.lead"),
        ({"game.lead": [0, -4]}, r"does not hold game.lead as int32\[\]"),
        ({"steps": None}, "does not hold"),
        ({"places": [1, 2, 1, 2]}, "differs at its end"),
        ({"names": ["one"]}, "is malformed"),
        ({"settings": {"length": 3}}, "game.json.*length"),
        ({"rtsjax_game": "chess"}, "is not a replay of tug"),
        ({"format_version": 2}, "Upgrade rtsjax"),
    ],
)
def test_a_changed_file_gets_its_cause(saved, tmp_path, change, message):
    data = json.loads(saved.read_text())
    (data if change.keys() <= data.keys() else data["states"]).update(change)
    (tmp_path / "game.json").write_text(json.dumps(data))
    with pytest.raises(UserError, match=message):
        TOOLS.verify_replay(tmp_path / "game.json")


def test_a_replay_of_format_1_keeps_opening():
    path = Path(__file__).with_name("catch.json")  # The paddle ends a column from the ball.
    tools = WatchedCatch().tools()
    [game] = unpack(tools.view_replays([path]))
    assert game["frames"][-1] == {"ball": 1, "height": 0, "paddle": 2}
    assert game["players"][0]["actions"] == ["right", "left", "left", "stay", "right"]
    assert game["players"][0]["result"] == "lost"
