"""The replay page against the games themselves, on the real engine.

tests/viewer/openra.json.gz was made with a clone of `scripted`, from a game that it lost and one
that was cut off. To record it again:

    rtsjax imitate env=openra data=scripted live.games=16 env.minutes=8 max_minutes=4 run_dir=clone
    rtsjax evaluate env=openra 'agents=[clone,rush]' games=2 replays=lost
    rtsjax evaluate env=openra 'agents=[clone,rush]' games=2 env.minutes=2 replays=cut
    python -m tests.envs_bridged.openra.test_viewer clone lost/GAME.orarep cut/GAME.orarep
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest

import rtsjax
from benchmarks.openra import world
from envs_bridged.openra import runtime, tools, viewer
from envs_bridged.openra.layout import Verb
from envs_bridged.openra.replays import events, reel, words
from rtsjax.env import stack_levels, training_settings
from rtsjax.policy import load
from tests.plugins.policies import write_random_policy
from tests.viewer.pages import record, recorded, story_of, unpack

from .scene import Scene

MODEL = {"width": 8, "head_width": 8, "grid_width": 8, "depth": 1, "core": "lstm", "secrets": True}
SMALL = {"entities": 16, "cell": 8, "opponents": ["rush"], "minutes": 0.3}


def play(policy, path, **overrides):
    """One game, saved as `evaluate` saves it. Returns what `policy.act` gave at each step."""
    with policy.make_env(overrides=overrides) as env:
        settings = training_settings(stack_levels([env.level(3)]), 1)
        keys = jax.random.key(0)[None]
        state, view = jax.jit(env.reset)(keys, settings)
        step = jax.jit(env.step)
        outputs, moves, memory = [], [], None
        while not state.done[0]:
            output = policy.act(view, jax.random.key(len(outputs)), memory=memory)
            memory = output.memory
            state, view, _ = step(state, output.action, keys, settings)
            outputs.append(jax.device_get(output))
            moves.append(jax.device_get(env.moves(state)))
    moves = jax.tree.map(lambda *steps: np.concatenate(steps), *moves)
    tools.save_replay(env, path, 3, ["Ann"], moves)
    return outputs


def keys_of(value, path=""):
    """Where JSON has keys, with the items of a list as one."""
    if isinstance(value, dict):
        inner = (keys_of(each, f"{path}/{key}") | {f"{path}/{key}"} for key, each in value.items())
    else:
        inner = (keys_of(each, path) for each in value) if isinstance(value, list | tuple) else ()
    return set().union(*inner)


@pytest.mark.parametrize(
    ("own", "overrides"),
    [({"ticks": 4}, {}), ({"ticks": 10, "macro": True, "items": ["powr"]}, {"maps": ["doubles"]})],
)
def test_the_page_has_what_the_policy_gave_in_the_game(openra, tmp_path, own, overrides):
    env = rtsjax.make("openra", **SMALL, **own)
    config = {"env": {"name": "openra", **SMALL, **own}, "model": MODEL}
    policy = load(write_random_policy(tmp_path / "policy", env, config))
    outputs = play(policy, tmp_path / "game.orarep", **overrides)
    (story,) = unpack(tools.view_replays([tmp_path / "game.orarep"], policy))

    def at(tick):
        step, rest = divmod(tick - 1, own["ticks"])
        assert rest == 0
        return outputs[step]

    orders = []
    for tick, frame, win in zip(
        story["times"][:-1], story["frames"], story["players"][0]["win"], strict=False
    ):
        assert win == pytest.approx(1 / (1 + np.exp(-at(tick).win_logit.item())), abs=2e-4)
        opinion = frame["opinions"][0]
        assert opinion["value"] == pytest.approx(at(opinion["tick"]).value.item(), abs=2e-4)
        odds = np.exp(at(opinion["tick"]).log_probs["order"]).ravel()
        assert opinion["choices"][0]["text"].startswith(words.name_of(Verb(odds.argmax())))
        assert opinion["choices"][0]["odds"] == pytest.approx(odds.max(), abs=2e-4)
        assert opinion["tick"] == [*(each["tick"] for each in frame["orders"][0]), tick][0]
        orders += frame["orders"][0]

    automatic = ("Deploy", "Place") if env.macro else ()
    chosen = [order for order in orders if not order["text"].startswith(automatic)]
    assert len(chosen) > 5
    for order in chosen:
        output = at(order["tick"])
        verb = Verb(output.action.flat[0])
        assert order["text"].startswith(words.name_of(verb))
        odds = np.exp(output.log_probs["order"].flat[verb])
        assert order["odds"] == pytest.approx(odds, abs=2e-4)
    assert all(order["odds"] is None for order in orders if order not in chosen)
    assert [player["result"] for player in story["players"]] == ["drew", "drew"]
    stored = asdict(recorded("openra")[0])
    stored["events"] = [event._asdict() for event in stored["events"]]
    assert keys_of(story) == keys_of(stored)


def test_a_win_by_wealth_is_no_draw(openra, tmp_path):
    env = rtsjax.make("openra", opponents=["passive"], wealth=2000)
    start = {key: [x] for key, x in env.level(5).start([-1]).items()}
    moves = {"start": start, "action": np.zeros((1, 1, 1, 4 + env.entities), np.int32)}
    tools.save_replay(env, tmp_path / "rich.orarep", 5, ["Ann"], moves)
    (story,) = unpack(tools.view_replays([tmp_path / "rich.orarep"]))
    assert [player["result"] for player in story["players"]] == ["won", "lost"]
    assert story["ending"] == "by reaching 2,000 credits of assets"


@pytest.mark.usefixtures("hosted")
def test_the_log_tells_kills_from_captures_and_deployments():
    scene = Scene()
    recorder = runtime.bridge("ra").FrameRecorder(scene.game.match)
    scene.order(Verb.deploy, *scene.own("mcv"))
    scene.wait(60)
    plant, truck = scene.add("powr"), scene.add("harv")
    plant.ChangeOwner(scene.rival)
    scene.wait(2)
    (enemy,) = scene.own("mcv", seat=1)
    for victim in (truck, *scene.own("fact")):
        victim.InflictDamage(enemy, world.net("Damage")(10**7))
    scene.wait(5)

    game = json.loads(recorder.Describe())
    incidents = [reel.Incident(**each) for each in game["incidents"]]
    names = [kind["name"] for kind in game["kinds"]]
    assert [(e.what, e.owner, e.by, names[e.kind]) for e in incidents[:-1]] == [
        ("built", 0, None, "fact"),
        ("built", 0, None, "powr"),
        ("built", 0, None, "harv"),
        ("captured", 0, 1, "powr"),
        ("first_hit", 0, 1, "harv"),
        ("killed", 0, 1, "harv"),
        ("killed", 0, 1, "fact"),
    ]
    assert events.defeat(incidents, 0) == (incidents[-1].tick, 1)
    assert incidents[-1].what == "defeated"
    roles = {kind["name"]: kind["role"] for kind in game["kinds"]}
    wanted = {"pbox": "defence", "tsla": "defence", "kenn": "building", "brik": "wall"}
    wanted |= {"4tnk": "vehicle", "harv": "harvester", "mcv": "builder", "mnly": "support"}
    wanted |= {"dog": "infantry", "ss": "ship", "yak": "aircraft"}
    assert {name: roles[name] for name in wanted} == wanted


def record_games(policy, *paths):
    """Thinned, and without the terrain, which is OpenRA's."""
    with mock.patch.object(viewer, "MAX_FRAMES", 58):
        stories = [*map(story_of, unpack(tools.view_replays(paths, policy)))]
    for story in stories:
        blank = [0, story.size[0] * story.size[1]]
        clear = [each["name"] for each in story.board["terrains"]].index("Clear")
        story.board |= {"ground": [clear, blank[1]], "scenery": blank}
    record("openra", stories)


if __name__ == "__main__":
    record_games(load(sys.argv[1]), *map(Path, sys.argv[2:]))
