"""A toy game with replays, a grid and builds, and a bot that can be imitated."""

import json
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from toy import Toy, ToyEngine

from rtsjax.base.errors import UserError
from rtsjax.base.files import read_json
from rtsjax.env import Head, Observation, Outcome, Shown


@dataclass
class Marksman(Toy):
    """The bot hits the mark in style b, but in the first turn it does what no action can."""

    def translate(self, state, after):
        target = jnp.where(state.turn[:, None] == 0, -1, state.mark + 1)
        return jnp.stack([target, jnp.ones_like(target)], axis=-1)[:, :, None]


@dataclass
class Field(Toy):
    """Only its replays are real: each lists, for each player, the [row, column] of every step.

    The map lights that cell up, and forbids cell [0, 1]. Player 0 wins, and builds in step 1.
    A player is paid 1 for each of its steps.
    """

    spec = replace(Toy.spec, heads=(Head("cell", "cell"),), builds=("hut", "fort"))

    def _observe(self, state):
        grid = jnp.zeros((len(state.turn), 2, 2, 2, 2), jnp.uint8)
        return super()._observe(state)._replace(grid=grid)

    def tools(self):
        return self

    def recognises(self, path):
        return False

    def demonstrate(self, env, path):
        data = read_json(path, 10_000, 10_000)
        if "cells" not in data:
            raise UserError(f"{path} lists no cells.")
        (rows, columns), lengths = data["shape"], np.array([len(own) for own in data["cells"]])
        players = np.arange(len(lengths))
        for step in range(lengths.max()):
            valid, last = step < lengths, step == lengths.max() - 1
            cells = np.array([own[min(step, len(own) - 1)] for own in data["cells"]])
            views = [_view(step, rows, columns, cell) for cell in cells]
            view = jax.tree.map(lambda *leaves: np.stack(leaves), *views)
            reward, ends = valid[:, None].astype(np.float32), step == lengths - 1
            built = 2 * (step == 1) * valid
            outcome = Outcome(reward, valid, ends, 1 + players, np.False_, last, {}, built)
            action = (cells @ [columns, 1] * valid).astype(np.int32)[:, None, None]
            view = view._replace(acts=valid[:, None])
            yield Shown(view, action, outcome, valid.astype(np.int32), 0 * players)


@dataclass
class FieldEngine(ToyEngine):
    """The same replays, for an env that has `engines`."""

    spec = Field.spec

    def tools(self):
        return Field()


def _view(step, rows, columns, cell):
    grid = np.full((rows, columns, 2), [255, 0], np.uint8)
    grid[(*cell, 1)] = 255
    return Observation(
        first=np.bool_(step == 0),
        entities=np.eye(4, 1, dtype=np.float32),
        present=np.ones(4, bool),
        owner=np.int32([0, -1, -1, -1]),
        seats=np.float32([[step, 0]]),
        seated=np.ones(1, bool),
        acts=np.ones(1, bool),
        candidates=np.int32([[3], [1], [2]]),
        pairs=np.zeros((3, 1, 1), np.float32),
        masks={"cell": np.arange(rows * columns)[:, None] != 1},
        grid=grid,
    )


def write(path, shape, *cells):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"shape": shape, "cells": cells}))
    return path
