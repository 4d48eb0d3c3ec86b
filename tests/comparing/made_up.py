"""Run folders that were never trained, and the data of their page."""

import json
import re
import shutil

import yaml

from rtsjax import compare

MARKUP = '</script><b id="markup">&amp; $data "Zoë"<!--'


def write_run(folder, rows=({"kl": 1},), policy=None, steps=10, **config):
    """An update has `steps` steps, and takes 2 seconds on 3 cores."""
    (folder / "checkpoints").mkdir(parents=True)
    usual = {"format_version": 1, "seed": 0, "total_steps": steps * len(rows) or steps}
    usual |= {"env": {"name": "toy"}, "model": {"width": 8}}
    (folder / "config.yaml").write_text(yaml.safe_dump(usual | config))
    with (folder / "metrics.jsonl").open("w") as file:
        for n, row in enumerate(rows, start=1):
            progress = {"update": n, "env_steps": steps * n, "seconds": 2 * n, "cpu_seconds": 6 * n}
            print(json.dumps(progress | row), file=file)
    if policy:
        shutil.copytree(policy, folder / "checkpoints" / "1")
    return folder


def logging(name, *values):
    return [{name: value} for value in values]


def page_of(folder, *arguments):
    """Compares the runs in a folder, and writes page.html in it."""
    out = folder / "page.html"
    assert compare.main([str(folder), f"out={out}", *arguments]) == 0
    return json.loads(re.search('id="data">(.*?)</script>', out.read_text("utf-8"))[1])
