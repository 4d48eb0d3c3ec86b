"""The toy game as an engine, which goes wrong on request. It tests plumbing only."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from envs_bridged.engine import Engine

FAULTS = {
    "raise": lambda frame: 1 / 0,
    "exit": lambda frame: sys.exit("Out of licences"),
    "segfault": lambda frame: os.kill(os.getpid(), 11),
    "hang": lambda frame: time.sleep(3600),
    "babble": lambda frame: os.write(int(sys.argv[-1]), b"??") and time.sleep(3600),
    "none": lambda frame: None,
    "nan": lambda frame: frame | {"reward": [[np.nan], [0]]},
    "huge": lambda frame: frame | {"reward": np.full((2, 1), 1e300)},
    "nan-integer": lambda frame: frame | {"place": np.full(2, np.nan)},
    "fraction": lambda frame: frame | {"place": [1, 1.5]},
    "wraps": lambda frame: frame | {"place": np.int64([1, 2**32 + 1])},
    "nan-flag": lambda frame: frame | {"truncated": np.nan},
    "text-flag": lambda frame: frame | {"truncated": "no"},
    "ragged": lambda frame: frame | {"reward": [[0], []]},
    "range": lambda frame: frame | {"place": [1, 7]},
    "shape": lambda frame: frame | {"seats": np.zeros(3)},
    "text": lambda frame: frame | {"truncated": False, "place": ["a", "b"]},
    "missing": lambda frame: {},
    "unknown": lambda frame: frame | {"rewards": 1},
}


class Marks(Engine):
    """A file in `folder` that is named after a fault strikes one game. `always` never goes away."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def start(self):
        if (self.folder / "launches").exists():  # As a real engine runs its game.
            subprocess.Popen([sys.executable, "-c", "import time; time.sleep(3600)"])
        if (self.folder / "slow-start").exists():
            time.sleep(3600)

    def reset(self, start):
        self.rng, self.turn, self.score = np.random.default_rng(start["seed"]), 0, np.zeros(2)
        self.seated = start["bots"] < 0
        return self.frame(np.zeros(2))

    def step(self, orders):
        hit = (orders["action"][:, 0, 0] == self.mark + 1) & self.seated
        self.turn, self.score = self.turn + 1, self.score + hit
        return self.frame(hit)

    def close(self):
        with (self.folder / "closed").open("a") as file:
            file.write(".")

    def frame(self, hit):
        self.mark = self.rng.integers(1, 4, 2)
        candidates = np.tile([[3], [1], [2]], (2, 1, 1))
        frame = {
            "entities": np.tile(np.eye(4, 1), (2, 1, 1)),
            "seats": np.c_[[self.turn] * 2, self.score - self.score[::-1]][:, None] / 5,
            "candidates": candidates,
            "pairs": (candidates == self.mark[:, None, None])[..., None],
            "reward": hit[:, None] / 5,
            "terminated": [self.turn == 5] * 2,
            "place": 1 + (self.score < self.score[::-1]),
        }
        for name in os.listdir(self.folder):  # noqa: PTH208
            if name == "always":
                raise RuntimeError("The map server said no")
            if name == "chatter":
                print("x" * 100_000)
            with contextlib.suppress(FileNotFoundError):
                if name in FAULTS:
                    (self.folder / name).unlink()
                    return FAULTS[name](frame)
        return frame
