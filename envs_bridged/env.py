"""A whole env around an engine that works out its own features and rewards."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.base.errors import UserError
from rtsjax.env import Observation, Outcome, Settings
from rtsjax.runtime.ops import tree_where

from .callback import Arrays, Bridged, Link, blank, cut_off
from .engine import MASK, STATS, Field

POLICY = "policy"  # Among `env.opponents`.


def check_opponents(opponents: Sequence[str]) -> None:
    if POLICY in opponents and len(opponents) > 1:
        raise UserError("env.opponents=[policy] opens a second seat, and goes with no other.")


class State(NamedTuple):
    link: Link
    playing: jax.Array  # bool [B, P]
    done: jax.Array  # bool [B]
    moves: dict[str, Any]  # The game's `start`, and the last `action`.
    meant: jax.Array | None  # The last frame's entry of that name, if it has one.


@dataclass(eq=False)
class EngineEnv(Bridged):
    """A subclass gives `spec`, `engine()` and the sizes below.

    The engine's `reset` gets `seed`, `players` and `bots` (an index into `spec.bots` for each seat,
    or -1), and its `step` gets `action` [V, S, columns]. Both return the entries of `frame()`.
    A subclass may add the optional fields of `Observation` and `Outcome`, `stats/NAME`, and `meant`
    for `Env.translate`. To work out features inside jit, it replaces the observation's entries with
    its own, and overrides `observe`.
    """

    ENTITIES: ClassVar[int] = 1
    SLOTS: ClassVar[int] = 1
    CANDIDATES: ClassVar[int] = 1

    def frame(self) -> dict[str, Field]:
        """The fields of `Observation` and `Outcome`. The defaults suit one slot in each view."""
        spec, n, s, k = self.spec, self.ENTITIES, self.SLOTS, self.CANDIDATES
        v, q = spec.views, spec.players // spec.views
        rows = {h.name: len(h.options) or k + (h.kind == "pointer") for h in spec.heads}
        return {
            "entities": Field((v, n, len(spec.entity_features)), np.float32),
            "present": Field((v, n), bool, default=True),
            "owner": Field((v, n), np.int32, -1, q - 1, default=np.where(np.arange(n) < s, 0, -1)),
            "seats": Field((v, q, len(spec.seat_features)), np.float32),
            "seated": Field((v, q), bool, default=True),
            "acts": Field((v, s), bool, default=True),
            "candidates": Field((v, k, s), np.int32, 0, n - 1, default=np.arange(k)[:, None]),
            "pairs": Field((v, k, s, len(spec.pair_features)), np.float32, default=0),
            **{MASK + name: Field((v, rows[name], s), bool, default=True) for name in rows},
            **self.verdict(spec.players),
        }

    def verdict(self, places: int) -> dict[str, Field]:
        """The fields of `Outcome`."""
        players = self.spec.players
        return {
            "reward": Field((players, len(self.spec.rewards)), np.float32, default=0),
            "terminated": Field((players,), bool, default=False),
            "place": Field((players,), np.int32, 1, places, default=1),
            "truncated": Field((), bool, default=False),
        }

    def fields(self, settings: Settings) -> dict[str, Field]:
        """Override it if a frame's size depends on the levels."""
        return self.frame()

    def reset(self, keys: jax.Array, settings: Settings) -> tuple[State, Observation]:
        spec, games = self.spec, len(keys)
        columns = sum(self.CANDIDATES if head.kind == "subset" else 1 for head in spec.heads)
        nothing = jnp.zeros((games, spec.views, self.SLOTS, columns), jnp.int32)
        everyone, start = jnp.ones(games, bool), self.start(keys, settings)
        link, frame = self._exchange(None, everyone, start, nothing, settings)
        observation, moves = self.observe(frame, everyone), {"start": start, "action": nothing}
        playing = observation.seated.reshape(games, -1)
        return State(link, playing, ~everyone, moves, frame.get("meant")), blank(link, observation)

    def step(
        self, state: State, action: jax.Array, keys: jax.Array, settings: Settings
    ) -> tuple[State, Observation, Outcome]:
        start = tree_where(state.done, self.start(keys, settings), state.moves["start"])
        action = action.astype(jnp.int32)
        link, frame = self._exchange(state.link, state.done, start, action, settings)
        valid = state.playing & ~state.done[:, None]
        terminated = valid & frame["terminated"]
        ended = ~state.done & ~(valid & ~terminated).any(axis=1)
        truncated = ~state.done & ~ended & frame["truncated"]
        reward = valid[..., None] * frame["reward"]
        stats = {name.removeprefix(STATS): x for name, x in frame.items() if name.startswith(STATS)}
        verdict = terminated, frame["place"], truncated, ended | truncated
        further: Any = {name: frame.get(name) for name in Outcome._field_defaults}
        outcome = Outcome(reward, valid, *verdict, stats, **further)
        observation, outcome = cut_off(link, self.observe(frame, state.done), outcome)
        seated = observation.seated.reshape(valid.shape)
        playing = jnp.where(state.done[:, None], seated, valid & ~terminated)
        moves = {"start": start, "action": action}
        return State(link, playing, outcome.done, moves, frame.get("meant")), observation, outcome

    def moves(self, state: State) -> dict[str, Any]:
        return state.moves

    def translate(self, before: State, after: State) -> jax.Array:
        return super().translate(before, after) if after.meant is None else after.meant

    def start(self, keys: jax.Array, settings: Settings) -> dict[str, jax.Array]:
        counts = jnp.array(self.spec.player_counts, jnp.int32)
        drawn = jax.vmap(lambda key: jax.random.bits(key, (2,), jnp.uint32) >> 1, out_axes=1)(keys)
        seed, table = drawn.astype(jnp.int32)
        nobody = jnp.full((len(keys), self.spec.players), -1, jnp.int32)
        return {
            **self.opening(settings, seed),
            "players": jnp.where(
                settings.players > 0, settings.players, counts[table % len(counts)]
            ),
            "bots": nobody if settings.bots is None else settings.bots,
        }

    def opening(self, settings: Settings, seed: jax.Array) -> dict[str, jax.Array]:
        """What `reset` is told of each game's level, given a fresh `seed`."""
        chosen = jnp.asarray(settings.levels)[settings.level]
        return {"seed": jnp.where(settings.level < 0, seed, chosen)}

    def observe(self, frame: Arrays, first: jax.Array) -> Observation:
        return Observation(
            first=jnp.repeat(first[:, None], self.spec.views, axis=1),
            masks={
                name.removeprefix(MASK): x for name, x in frame.items() if name.startswith(MASK)
            },
            **{name: frame[name] for name in Observation._fields if name in frame},
        )

    def _exchange(
        self, link: Link | None, restart: jax.Array, start: Arrays, action: Any, settings: Settings
    ) -> tuple[Link, dict[str, jax.Array]]:
        orders = {"action": action}
        return self.exchange(link, restart, start, orders, self.fields(settings), settings.idle)
