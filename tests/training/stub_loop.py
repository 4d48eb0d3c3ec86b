"""A `Loop` with nothing to compile. `python -m tests.training.stub_loop` takes train's own keys."""

import sys
from dataclasses import dataclass, field

import numpy as np

from rtsjax import cli
from rtsjax.config import build, parse
from rtsjax.runtime import devices, distributed
from rtsjax.runtime.config import Distributed
from rtsjax.training.config import Run
from rtsjax.training.loop import Loop

STEPS = 10  # In an update.


@dataclass
class StubRun(Run):
    env: dict = field(default_factory=lambda: {"name": "tests.toy.toy.Toy"})
    distributed: Distributed = field(default_factory=Distributed)
    evaluate_every: int = 0
    broken_evaluation: bool = False


class StubLoop(Loop):
    """Its one weight gains 1 in an update and 100 in an evaluation. Earlier ones score better."""

    def __init__(self, config):
        super().__init__(config, devices.mesh(None, 4), STEPS, usual_steps=3 * STEPS)

    def start(self, state=None):
        return state or self._state(0)

    def update(self, state):
        row = {"loss": 0.0, "param_norm": weight(state) + 1, "position": self.position()}
        return self._state(weight(state) + 1), row

    def evaluation_due(self):
        return bool(self.config.evaluate_every) and self.due(self.config.evaluate_every)

    def evaluate(self, state, row):
        if self.config.broken_evaluation:
            distributed.on_main_process(lambda: {}["bug"])
        row["merit"] = -self.progress.update
        return self._state(weight(state) + 100), row["merit"]

    def checkpoint_items(self, state):
        length = {key: getattr(self.config, key) for key in ("total_steps", "max_minutes")}
        return state, {"config": length}

    def restore_targets(self, meta):
        return self._state(0)

    def _state(self, value):
        return {"params": devices.replicate(self.mesh, {"w": np.float32([value])})}


def weight(state):
    return np.asarray(state["params"]["w"]).item()


def command(arguments):
    config = build(StubRun, parse(arguments))
    with distributed.joined(config.distributed):
        return StubLoop(config).run()


if __name__ == "__main__":
    sys.exit(cli.Command(command, "")())
