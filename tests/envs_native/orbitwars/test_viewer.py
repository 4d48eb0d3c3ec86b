import dataclasses
import html
import json
import math
import os
import re
import shutil
import subprocess

import jax
import numpy as np
import pytest

import rtsjax
from envs_native.orbitwars import viewer
from envs_native.orbitwars.env import OrbitWars
from envs_native.orbitwars.kaggle.episodes import write_episode
from envs_native.orbitwars.rules import Rules, start
from envs_native.orbitwars.viewer import view_replays
from rtsjax.base.errors import UserError
from rtsjax.policy import Policy

NAME = '</script><b id="markup">&amp; "Zoë"</b><!--'
# Seed 42: players start on planets 0 and 3, with 10 ships and a production of 3.
ACTIONS = [[[[0, -2.0, 5]], []]] + [[[], []]] * 33

DRIVER = """<script>
const seen = {errors: []}, read = id => document.getElementById(id).textContent;
const press = (key, shiftKey) => dispatchEvent(new KeyboardEvent("keydown", {key, shiftKey}));
const cells = id => [...document.getElementById(id).rows[0].cells].map(cell => cell.textContent);
onerror = message => seen.errors.push(message);
let frame;
requestAnimationFrame = callback => { frame = callback; return 1; };
Object.assign(seen, {opened: read("turn"), player: cells("players"), choice: cells("choices")});
const dot = [x => x + 1.5, y => y].map((move, axis) => move(HOME[axis]) * canvas.width / 100);
seen.home = [...pen.getImageData(...dot, 1, 1).data];
seen.lines = [...document.querySelectorAll("polyline")].map(line => line.points.length);
press("ArrowRight", true); press("ArrowLeft"); seen.keys = read("turn");
$("scrub").value = 20; $("scrub").dispatchEvent(new Event("input")); seen.address = location.hash;
press("+"); press(" "); frame(0); frame(250); seen.played = [read("play"), read("turn")];
press(" "); press("End"); seen.ended = [read("play"), read("turn")];
press("["); seen.other = [cells("players")[0], read("turn")];
seen.markup = document.querySelectorAll("#markup").length;
add(document.body, "pre", JSON.stringify(seen), {id: "seen"});
</script>"""


def blank_policy(**settings):
    """All weights are 0, so that biases alone decide. The odds of winning are 3 to 1."""
    env = OrbitWars(**settings)
    config = {"env": {"name": "orbitwars", **settings}, "model": {"encoder": "pooled"}}
    policy = Policy("blank", None, env.spec, config)

    def shapes():
        board = start(env.level(0), 2, 1)
        view = env.observe(jax.tree.map(lambda leaf: jax.numpy.asarray(leaf)[None], board))
        noise = jax.numpy.zeros((*view.acts.shape, len(env.spec.heads)))
        return policy.network.init(jax.random.key(0), view, noise=noise)["params"]

    params = jax.tree.map(lambda leaf: np.zeros(leaf.shape, np.float32), jax.eval_shape(shapes))
    params["critic_out"]["bias"][1] = math.log(3)
    heads = tuple(dataclasses.replace(head, hints=()) for head in env.spec.heads)
    return dataclasses.replace(
        policy, stored=params, spec=dataclasses.replace(env.spec, heads=heads)
    )


def frames(page):
    return [json.loads(text) for text in re.findall(r'class="frames">(.*?)</script>', page)]


@pytest.fixture(scope="module")
def games(tmp_path_factory):
    folder = tmp_path_factory.mktemp("games")
    write_episode(folder / "a.json", Rules(), 7, ["first", "second"], [])
    write_episode(folder / "b.json", Rules(), 42, [NAME, "other"], ACTIONS)
    return [folder / "a.json", folder / "b.json"]


@pytest.fixture(scope="module")
def policy():
    return blank_policy(targets=1)


@pytest.fixture(scope="module")
def page(games, policy):
    return view_replays(games, policy)


def test_every_turn_has_the_policys_opinion(page):
    game = frames(page)[1]
    assert [frame["win"] for frame in game] == [[0.75, 0.75]] * 35
    assert [choice["planet"] for choice in game[0]["choices"]] == [0, 3]
    # Holding has a logit of 4, and the one target 0. That target is the nearest planet.
    home, *others = game[0]["planets"]
    nearest = min(others, key=lambda planet: math.dist(planet[2:4], home[2:4]))
    assert game[0]["choices"][0] == {"planet": 0, "hold": 0.982, "targets": [[nearest[0], 0.018]]}


def test_a_policy_remembers_each_game_from_its_start(games, patient_policy):
    expected = 1 / (1 + np.exp(-np.tanh(np.arange(1, 36) / 50)))  # Longer than one batch.
    first, second = frames(view_replays(games[1:] * 2, rtsjax.load(patient_policy)))
    assert first == second
    np.testing.assert_allclose(
        [frame["win"] for frame in first], np.c_[expected, expected], atol=6e-4
    )


def test_choices_use_kaggles_ids_and_whole_turns_of_angle():
    judged = {
        "present": np.array([True, True, False, True]),  # The last body is planet 2.
        "acts": np.array([False, False, False, True]),
        "chances": np.tile([[0.4], [0.1], [0.5]], 4),
    }
    assert viewer._choices(judged) == [
        {"planet": 2, "hold": 0.4, "angles": [[3.142, 0.5], [0.0, 0.1]]}
    ]
    pointed = viewer._choices(judged | {"candidates": np.tile([[1], [0]], 4)})
    assert pointed[0]["targets"] == [[0, 0.5], [1, 0.1]]


def test_a_policy_for_another_spec_version_is_refused(games, policy):
    old = dataclasses.replace(policy, spec=dataclasses.replace(policy.spec, version=0))
    with pytest.raises(UserError, match=r"blank is a policy for orbitwars \(spec version 0\)"):
        view_replays(games, old)


def test_an_old_game_is_drawn_from_its_record_but_not_judged(replay_dir, policy):
    old = [replay_dir / "old_rules" / "75637220.json.gz"]
    assert len(frames(view_replays(old))[0]) == 121
    with pytest.raises(UserError, match="viewed without an agent"):
        view_replays(old, policy)


@pytest.mark.skipif(not shutil.which("chromium"), reason="There is no chromium on PATH.")
def test_the_page_plays_in_chromium(page, tmp_path):
    home = frames(page)[1][2]["planets"][0][2:4]
    file = tmp_path / "page.html"
    file.write_bytes(page.replace("</body>", DRIVER.replace("HOME", str(home))).encode())
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--window-size=1400,900",
        f"--user-data-dir={tmp_path / 'profile'}",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    command = ["chromium", *flags, "--dump-dom", f"{file.as_uri()}#game=2&turn=2"]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    seen = json.loads(html.unescape(re.search(r'<pre id="seen">(.*?)</pre>', dom)[1]))
    choice = seen.pop("choice")
    assert (choice[0], choice[1][-4:], choice[4]) == ("Planet #0", ": 2%", "hold: 98%")
    assert seen == {
        "errors": [],
        "opened": "Turn 2 / 34",
        "player": [NAME, "16", "3", "1", "75%"],  # Ships in flight count.
        "home": [0x56, 0xB4, 0xF5, 255],
        "lines": [35] * 6,
        "keys": "Turn 11 / 34",
        "address": "#game=2&turn=20",
        "played": ["Pause", "Turn 24 / 34"],  # A quarter of a second at 16 turns a second.
        "ended": ["Play", "Turn 34 / 34"],
        "other": ["first", "Turn 0 / 0"],
        "markup": 0,
    }
