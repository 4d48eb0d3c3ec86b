"""A whole env around an engine that works out its own features and rewards."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.env import Observation, Outcome, Settings

from .callback import Bridged, Link, blank, cut_off
from .engine import Field


class State(NamedTuple):
    link: Link
    playing: jax.Array  # bool [B, P]
    done: jax.Array  # bool [B]


@dataclass(eq=False)
class EngineEnv(Bridged):
    """A subclass gives `spec`, `engine()` and the sizes below.

    The engine's `reset` gets `seed`, `players` and `bots` (an index into `spec.bots` for each seat,
    or -1), and its `step` gets `action` [V, S, heads]. Both return the entries of `frame()`.
    """

    ENTITIES: ClassVar[int] = 1
    SLOTS: ClassVar[int] = 1
    CANDIDATES: ClassVar[int] = 1

    def frame(self) -> dict[str, Field]:
        """The fields of `Observation` and `Outcome`. The defaults suit one slot in each view."""
        spec, n, s, k = self.spec, self.ENTITIES, self.SLOTS, self.CANDIDATES
        v, p, q = spec.views, spec.players, spec.players // spec.views
        rows = {h.name: len(h.options) if h.kind == "choice" else 1 + k for h in spec.heads}
        return {
            "entities": Field((v, n, len(spec.entity_features)), np.float32),
            "present": Field((v, n), bool, default=True),
            "owner": Field((v, n), np.int32, -1, q - 1, default=np.where(np.arange(n) < s, 0, -1)),
            "seats": Field((v, q, len(spec.seat_features)), np.float32),
            "seated": Field((v, q), bool, default=True),
            "acts": Field((v, s), bool, default=True),
            "candidates": Field((v, k, s), np.int32, 0, n - 1, default=np.arange(k)[:, None]),
            "pairs": Field((v, k, s, len(spec.pair_features)), np.float32, default=0),
            **{f"mask/{name}": Field((v, rows[name], s), bool, default=True) for name in rows},
            "reward": Field((p, len(spec.rewards)), np.float32, default=0),
            "terminated": Field((p,), bool, default=False),
            "place": Field((p,), np.int32, 1, p, default=1),
            "truncated": Field((), bool, default=False),
        }

    def reset(self, keys: jax.Array, settings: Settings) -> tuple[State, Observation]:
        spec, games = self.spec, len(keys)
        idle = jnp.zeros((games, spec.views, self.SLOTS, len(spec.heads)), jnp.int32)
        everyone = jnp.ones(games, bool)
        link, frame = self.exchange(None, everyone, self._start(keys, settings), {"action": idle})
        state = State(link, frame["seated"].reshape(games, -1), ~everyone)
        return state, blank(link, self._observe(frame, everyone))

    def step(
        self, state: State, action: jax.Array, keys: jax.Array, settings: Settings
    ) -> tuple[State, Observation, Outcome]:
        start, orders = self._start(keys, settings), {"action": action.astype(jnp.int32)}
        link, frame = self.exchange(state.link, state.done, start, orders)
        valid = state.playing & ~state.done[:, None]
        terminated = valid & frame["terminated"]
        ended = ~state.done & ~(valid & ~terminated).any(axis=1)
        truncated = ~state.done & ~ended & frame["truncated"]
        reward = valid[..., None] * frame["reward"]
        outcome = Outcome(
            reward, valid, terminated, frame["place"], truncated, ended | truncated, stats={}
        )
        observation, outcome = cut_off(link, self._observe(frame, state.done), outcome)
        seated = frame["seated"].reshape(valid.shape)
        playing = jnp.where(state.done[:, None], seated, valid & ~terminated)
        return State(link, playing, outcome.done), observation, outcome

    def _start(self, keys: jax.Array, settings: Settings) -> dict[str, jax.Array]:
        counts = jnp.array(self.spec.player_counts, jnp.int32)
        drawn = jax.vmap(lambda key: jax.random.bits(key, (2,), jnp.uint32) >> 1, out_axes=1)(keys)
        seed, table = drawn.astype(jnp.int32)
        nobody = jnp.full((len(keys), self.spec.players), -1, jnp.int32)
        return {
            "seed": jnp.where(
                settings.level < 0, seed, jnp.asarray(settings.levels)[settings.level]
            ),
            "players": jnp.where(
                settings.players > 0, settings.players, counts[table % len(counts)]
            ),
            "bots": nobody if settings.bots is None else settings.bots,
        }

    def _observe(self, frame: dict[str, jax.Array], first: jax.Array) -> Observation:
        return Observation(
            first=jnp.repeat(first[:, None], self.spec.views, axis=1),
            masks={head.name: frame[f"mask/{head.name}"] for head in self.spec.heads},
            **{name: frame[name] for name in Observation._fields if name in frame},
        )
