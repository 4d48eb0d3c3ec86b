"""Each turn some of three tanks are hurt. Mending just those, with the large kit, scores."""

from pathlib import Path

import numpy as np

from envs_bridged.engine import Engine


class Workshop(Engine):
    """Entity 0 is the base, which cannot be mended, and entity 4 is absent. The bot is perfect."""

    def __init__(self, log):
        self.log = log

    def start(self):
        self.note("start")

    def reset(self, start):
        self.rng, self.turns = np.random.default_rng(start["seed"]), int(start["turns"])
        self.bots, self.turn, self.score = start["bots"] >= 0, 0, np.zeros(2)
        self.note(f"reset {self.turns}")
        return self.frame()

    def step(self, orders):
        self.note(f"step {self.turns}")
        mend = self.hurt.any(axis=1, keepdims=True)
        best = np.c_[mend, self.hurt[:, ::-1], mend]  # The candidates are in reverse order.
        meant = np.where(self.bots[:, None], best, orders["action"][:, 0])
        right = (meant == best).all(axis=1)
        self.turn, self.score = self.turn + 1, self.score + right
        return self.frame() | {
            "reward": right[:, None],
            "terminated": [self.turn == self.turns] * 2,
            "place": 1 + (self.score < self.score[::-1]),
            "meant": meant[:, None],
            "built": meant[:, 0],
            "stats/mended": meant[:, 1:5].sum(),
        }

    def frame(self):
        self.hurt = np.c_[[False] * 2, self.rng.random((2, 3)) < 0.5]
        return {
            "hurt": np.c_[self.hurt, [False] * 2],
            "seats": np.c_[self.hurt.any(axis=1), self.score / 4][:, None],
        }

    def note(self, event):
        if self.log:
            with Path(self.log).open("a") as file:
                print(event, file=file)
