"""A game on an engine, with a subset head between two choices. Its features are made in jit."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from squad_engine import Workshop

from envs_bridged.engine import Field
from envs_bridged.env import EngineEnv
from rtsjax.env import Head, Spec


@dataclass
class Squad(EngineEnv):
    log: str = ""  # A file that gets a line for each call of an engine.

    ENTITIES, CANDIDATES = 5, 4
    spec = Spec(
        game="squad",
        version=1,
        players=2,
        views=2,
        entity_features=("kind/base", "kind/tank", "hurt"),
        seat_features=("alarm", "score/own"),
        pair_features=(),
        heads=(
            Head("order", "choice", ("wait", "mend", "flee")),
            Head("units", "subset", follows="order", rows=(-1, 0, 1)),
            Head("kit", "choice", ("small", "large"), follows="order"),
        ),
        rewards=("right",),
        bots=("mechanic",),
        builds=("mend", "flee"),
        secret_features=("luck",),
    )

    def engine(self):
        return Workshop(self.log)

    def frame(self):
        """Any tank may be mended, but only candidate 1 may flee."""
        fields = super().frame()
        del fields["entities"]
        units = np.array([[1, 1, 1, 0], [0, 1, 0, 0]], bool)[..., None]
        return fields | {
            "hurt": Field((2, 5), bool),
            "present": Field((2, 5), bool, default=np.arange(5) < 4),
            "candidates": Field((2, 4, 1), np.int32, default=np.arange(4)[::-1, None]),
            "secrets": Field((2, 1, 1), np.float32, default=777),
            "mask/units": Field((2, 2, 4, 1), bool, default=units),
            "meant": Field((2, 1, 6), np.int32, default=0),
            "built": Field((2,), np.int32, default=0),
            "stats/mended": Field((), np.int32, default=0),
        }

    def opening(self, settings, seed):
        start = super().opening(settings, seed)
        return start | {"turns": 2 + start["seed"] % 4}

    def observe(self, frame, first):
        hurt = frame["hurt"]
        base = jnp.broadcast_to(jnp.arange(5) == 0, hurt.shape)
        entities = jnp.stack([base, ~base, hurt], axis=-1).astype(jnp.float32)
        return super().observe(frame | {"entities": entities}, first)
