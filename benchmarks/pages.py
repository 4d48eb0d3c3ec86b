"""Time how replay pages open and play in headless Chromium, each against the first.

    python -m benchmarks.pages BASELINE.html OTHER.html ...

The pages take turns. Each opens its first game at 1280x720, and plays from a third of the way in.
"""

import shutil
import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rtsjax import cli
from rtsjax.base.errors import UserError, require
from rtsjax.base.fields import Positive
from rtsjax.config import build, parse

from .options import json_report

DRAWN = "document.getElementById('time').textContent"
# The milliseconds between the animation frames of some seconds of play.
PLAY = """seconds => new Promise(done => {
  const slider = document.getElementById("slider");
  slider.value = slider.max / 3;
  slider.dispatchEvent(new Event("input"));
  document.getElementById("play").click();
  const times = [];
  requestAnimationFrame(function watch(now) {
    times.push(now);
    if (now - times[0] < 1000 * seconds) requestAnimationFrame(watch);
    else done(times.slice(1).map((each, index) => each - times[index]));
  });
})"""


@dataclass
class PageOptions:
    rounds: Positive = 5
    seconds: Positive = 5  # Of play in each round.
    out: str | None = None  # A JSON file for the figures.


def _measure(browser: Any, file: Path, seconds: int) -> dict[str, float]:
    page = browser.new_page(viewport={"width": 1280, "height": 720}, offline=True)
    began = time.perf_counter()
    page.goto(file.resolve().as_uri())
    page.wait_for_function(f"() => {DRAWN}")
    opened = time.perf_counter() - began
    gaps = page.evaluate(PLAY, seconds)
    page.close()
    rate = 1000 / statistics.mean(gaps)
    return {"seconds_to_open": opened, "frames_a_second": rate, "longest_frame_ms": max(gaps)}


def _pages(arguments: list[str]) -> None:
    files, keys = cli.paths_and_keys(arguments)
    options = build(PageOptions, parse(keys))
    if not (files and (chromium := shutil.which("chromium"))):
        raise UserError("This needs one or more pages, and chromium on the PATH.")
    driver = require("playwright.sync_api", "test")
    with json_report(options.out) as report, driver.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        rounds = [
            [_measure(browser, file, options.seconds) for file in files]
            for _ in range(options.rounds)
        ]
        for file, runs in zip(files, zip(*rounds, strict=True), strict=True):
            medians = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
            report[str(file)] = medians
            print(file)
            for key, value in medians.items():
                ratio = value / report[str(files[0])][key]
                print(f"  {key}: {value:.2f}, {ratio:.2f} of the first")


main = cli.Command(_pages, __doc__, PageOptions)

if __name__ == "__main__":
    raise SystemExit(main())
