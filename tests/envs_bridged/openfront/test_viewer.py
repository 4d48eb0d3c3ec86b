import base64
import gzip
import html
import json
import os
import re
import shutil
import subprocess

import pytest

import rtsjax
from envs_bridged.openfront import viewer
from envs_bridged.openfront.replays import frames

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


def unpack(page):
    return json.loads(gzip.decompress(base64.b64decode(re.search('"reels">(.*?)<', page)[1])))


@pytest.mark.skipif(not shutil.which("chromium"), reason="There is no chromium on PATH.")
def test_the_page_plays_in_chromium(write_record, untrained, tmp_path, strip):
    game = write_record()
    page, file = viewer.view_replays([game, game], rtsjax.load(untrained)), tmp_path / "page.html"
    assert "markup" not in page and "://" not in page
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
