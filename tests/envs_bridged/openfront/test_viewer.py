import base64
import gzip
import html
import json
import os
import re
import shutil
import subprocess
import sys

import av
import numpy as np
import pytest

import rtsjax
from envs_bridged.openfront import node, tools, viewer
from envs_bridged.openfront.replays import frames, records
from envs_bridged.openfront.replays import video as film
from envs_bridged.openfront.replays.inspector import Advisor
from envs_bridged.openfront.simulation import Setup, start_info
from envs_native.openfront.scene import UNITS
from rtsjax import make, replay
from rtsjax.arena.agents import identify
from rtsjax.base.errors import UserError

DRIVER = """<script>
const seen = {errors: []}, read = id => $(id).textContent;
const press = key => dispatchEvent(new KeyboardEvent("keydown", {key}));
const cells = id => [...$(id).rows[0].cells].map(cell => cell.textContent);
const pixel = (x, y) => [...pen.getImageData(x * 15, y * 15, 1, 1).data].slice(0, 3);
onerror = message => seen.errors.push(message);
ready.then(() => {
  seen.opened = [read("turn"), read("estimate"), read("orders")];
  seen.opened.push(cells("choices"), cells("targets"));
  seen.leader = cells("leaders");
  press("End"); seen.end = [read("turn"), pixel(5, 5)];
  press("Home"); seen.home = [pixel(5, 5), pixel(20, 12)[0] > 220, read("site")];
  let tick;
  setInterval = callback => { tick = callback; return 1; };
  $("play").click(); tick(); seen.played = [read("play"), read("turn")];
  seen.markup = document.querySelectorAll("#markup").length;
  const report = {id: "seen", textContent: JSON.stringify(seen)};
  document.body.append(Object.assign(document.createElement("pre"), report));
});
</script>"""


def write(path, count=362, humans=(True,), wrong=0):
    intents = {290: {"type": "spawn", "tile": 788}, 330: {"type": "attack", "targetID": "botbotbo"}}
    turns = [
        {
            "turnNumber": n,
            "intents": [intents[n] | {"clientID": "seat0000"}] if n in intents else [],
        }
        | {"hash": n + wrong}
        for n in range(0, count, 10)
    ]
    info = start_info(Setup(), 0, humans, ["Ann"]) | {"num_turns": count}
    record = {"version": records.VERSION, "gitCommit": node.COMMIT, "info": info, "turns": turns}
    records.write(path, record)
    return path


def unpack(page):
    return json.loads(gzip.decompress(base64.b64decode(re.search('"reels">(.*?)<', page)[1])))


@pytest.fixture(scope="module")
def advisor(untrained):
    policy = rtsjax.load(untrained)
    return Advisor(policy, policy.make_env("openfront_engine"))


@pytest.fixture
def game(tmp_path, strip, advisor, monkeypatch):
    monkeypatch.setattr(frames, "Advisor", lambda *_: advisor)  # Compiled once.
    monkeypatch.chdir(tmp_path)
    return write(tmp_path / "game.json")


def test_each_decision_has_the_policys_opinion(game, untrained, tmp_path, strip):
    assert replay.main(["view", "game.json", f"agent={untrained}"]) == 0
    page = (tmp_path / "replay.html").read_text()
    frames = unpack(page)[0]["frames"]
    assert [frame["turn"] for frame in frames] == [290, 302, 322, 342, 362]
    given = [["Ann: spawn at 20, 12"], [], [f"Ann: attack {strip.rival}"], [], []]
    assert [frame["orders"] for frame in frames] == given
    spawn, later = (frame["opinions"][0] for frame in frames[:2])
    assert np.argwhere(frames.unroll(spawn["heat"], spawn["columns"])).tolist() == [[1, 2], [1, 3]]
    # Waiting has a logit of 1, and attacking 0.
    expected = {"value": 0.25, "win": 0.75, "orders": [["wait", 0.731], ["attack", 0.269]]}
    assert later == expected | {"aim": "attack", "targets": [[2, 1.0]]}
    assert "markup" not in page and "://" not in page


def test_a_long_game_on_a_large_map_is_sampled(game, tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "FRAMES", 12)
    monkeypatch.setattr(frames, "SIDE", 32)
    (played,) = frames.reels([write(tmp_path / "long.json", 1001)], None)
    assert len(played["frames"]) <= 12 and played["frames"][-1]["turn"] == 1001
    assert (played["shape"], played["step"]) == ((16, 32), 2)


def test_a_record_that_cannot_be_shown_is_refused(game, tmp_path, advisor):
    with pytest.raises(UserError, match="differs at turn 0"):
        viewer.view_replays([write(tmp_path / "wrong.json", wrong=1)])
    with pytest.raises(UserError, match="no human seat"):
        viewer.view_replays([write(tmp_path / "bots.json", humans=[False])], advisor.policy)


def test_a_video_shows_each_frame_and_replaces_only_its_own_kind(game, untrained, tmp_path, capsys):
    for keys in ([], [f"agent={untrained}"]):
        assert replay.main(["view", "game.json", "out=a.webm", *keys]) == 0
    with av.open(str(tmp_path / "a.webm")) as video:
        pictures = [frame.to_ndarray(format="rgb24") for frame in video.decode()]
    assert len(pictures) == 5 and pictures[0].shape == (film.HEIGHT, film.WIDTH, 3)
    np.testing.assert_allclose(pictures[0][60, 60], frames.GROUND[1], atol=12)
    np.testing.assert_allclose(pictures[-1][60, 60], (13, 83, 255), atol=12)  # Ann's by now.
    assert pictures[0][135, 225, 0] > 210  # The heat map.
    other = (tmp_path / "a.webm").read_bytes().replace(b"rtsjax", b"others")
    (tmp_path / "b.webm").write_bytes(other)
    assert replay.main(["view", "game.json", "out=b.webm"]) == 2
    assert "is not a replay video" in capsys.readouterr().err
    assert (tmp_path / "b.webm").read_bytes() == other


def test_a_missing_library_names_the_extra(game, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "av", None)
    assert replay.main(["view", "game.json", "out=a.webm"]) == 2
    assert "`openfront` extra" in capsys.readouterr().err and list(tmp_path.iterdir()) == [game]


def test_a_record_is_never_overwritten_and_kaggle_is_refused(tmp_path):
    with pytest.raises(UserError, match="already exists"):
        write(write(tmp_path / "game.json"))
    with pytest.raises(UserError, match="Kaggle competition, and openfront has none"):
        identify(__file__, make("openfront_engine"), "agents")


@pytest.mark.skipif(not shutil.which("chromium"), reason="There is no chromium on PATH.")
def test_the_page_plays_in_chromium(game, advisor, tmp_path, strip):
    page, file = viewer.view_replays([game, game], advisor.policy), tmp_path / "page.html"
    file.write_bytes(page.replace("</body>", DRIVER).encode())
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync virtual-time-budget=5000 dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path}/p",
    ]
    command.append(f"{file.as_uri()}#game=2&turn=330")
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    assert json.loads(html.unescape(re.search(r'<pre id="seen">(.*?)</pre>', dom)[1])) == {
        "errors": [],
        "opened": [
            "Turn 322 / 362",
            "Value 0.25, win 75.0%",
            f"Ann: attack {strip.rival}",
            ["wait", "73.1%"],
            [strip.rival, "100.0%"],
        ],
        "leader": [f"1. {strip.rival}", "14.3%", "0", "0"],
        "end": ["Turn 362 / 362", unpack(page)[0]["players"]["1"]["colour"]],
        "home": [list(frames.GROUND[1]), True, "Pink on the map: sites of spawn"],
        "played": ["Pause", "Turn 302 / 362"],
        "markup": 0,
    }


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
    (played,) = unpack(tools.view_replays([path]))
    first, second, *_, last = played["frames"]
    assert first["orders"][0].startswith("Ann: spawn at") and "free land" in second["orders"][0]
    assert any(UNITS[kind] in ("City", "Port") for kind, *_ in last["units"])
