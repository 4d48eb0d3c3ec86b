"""A whole env around an engine that works out its own features and rewards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.base.errors import UserError, check
from rtsjax.env import Observation, Outcome, Settings
from rtsjax.runtime.ops import tree_where

from .callback import Arrays, Bridged, Link, blank, cut_off
from .engine import MASK, STATS, Field

POLICY = "policy"  # Among `env.opponents`.


def with_prefix(prefix: str, frame: Mapping[str, Any]) -> dict[str, Any]:
    """The entries whose names begin with `prefix`, without it."""
    return {name.removeprefix(prefix): x for name, x in frame.items() if name.startswith(prefix)}


def check_opponents(opponents: Sequence[str]) -> None:
    check("The number of env.opponents", len(opponents), 1)
    if POLICY in opponents and len(opponents) > 1:
        raise UserError("env.opponents=[policy] opens a second seat, and goes with no other.")


class EngineState(NamedTuple):
    link: Link
    playing: jax.Array  # bool [B, P]
    done: jax.Array  # bool [B]
    moves: dict[str, Any]  # The game's `start`, and the last `action`.
    meant: jax.Array | None  # The action nearest to each seat's last move, if frames tell it.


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
        spec = self.spec
        n, s, k = self.ENTITIES, self.SLOTS, self.CANDIDATES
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
            **self.outcome_fields(spec.players),
        }

    def outcome_fields(self, places: int) -> dict[str, Field]:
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

    def reset(self, keys: jax.Array, settings: Settings) -> tuple[EngineState, Observation]:
        games = len(keys)
        columns = sum(self.CANDIDATES if head.kind == "subset" else 1 for head in self.spec.heads)
        action = jnp.zeros((games, self.spec.views, self.SLOTS, columns), jnp.int32)
        restart = jnp.ones(games, bool)
        moves = {"start": self.start(keys, settings), "action": action}
        link, frame = self._exchange(None, restart, moves, settings=settings)
        observation = self.observe(frame, restart)
        playing = observation.seated.reshape(games, -1)
        state = EngineState(link, playing, done=~restart, moves=moves, meant=frame.get("meant"))
        return state, blank(link, observation)

    def step(
        self, state: EngineState, action: jax.Array, keys: jax.Array, settings: Settings
    ) -> tuple[EngineState, Observation, Outcome]:
        start = tree_where(state.done, self.start(keys, settings), state.moves["start"])
        moves = {"start": start, "action": action.astype(jnp.int32)}
        link, frame = self._exchange(state.link, state.done, moves, settings=settings)
        valid = state.playing & ~state.done[:, None]
        terminated = valid & frame["terminated"]
        ended = ~state.done & ~(valid & ~terminated).any(axis=1)
        truncated = ~state.done & ~ended & frame["truncated"]
        outcome = Outcome(
            reward=valid[..., None] * frame["reward"],
            valid=valid,
            terminated=terminated,
            place=frame["place"],
            truncated=truncated,
            done=ended | truncated,
            stats=with_prefix(STATS, frame),
            **{name: frame.get(name) for name in Outcome._field_defaults},
        )
        observation, outcome = cut_off(link, self.observe(frame, state.done), outcome)
        seated = observation.seated.reshape(valid.shape)
        playing = jnp.where(state.done[:, None], seated, valid & ~terminated)
        state = EngineState(link, playing, done=outcome.done, moves=moves, meant=frame.get("meant"))
        return state, observation, outcome

    def moves(self, state: EngineState) -> dict[str, Any]:
        return state.moves

    def translate(self, before: EngineState, after: EngineState) -> jax.Array:
        return super().translate(before, after) if after.meant is None else after.meant

    def start(self, keys: jax.Array, settings: Settings) -> dict[str, jax.Array]:
        counts = jnp.array(self.spec.player_counts, jnp.int32)
        drawn = jax.vmap(lambda key: jax.random.bits(key, (2,), jnp.uint32) >> 1, out_axes=1)(keys)
        seed, draw = drawn.astype(jnp.int32)
        nobody = jnp.full((len(keys), self.spec.players), -1, jnp.int32)
        level = self.opening(settings, seed)
        players = jnp.where(settings.players > 0, settings.players, counts[draw % len(counts)])
        bots = nobody if settings.bots is None else settings.bots
        return {**level, "players": players, "bots": bots}

    def opening(self, settings: Settings, seed: jax.Array) -> dict[str, jax.Array]:
        """What `reset` is told of each game's level, given a fresh `seed`."""
        chosen = jnp.asarray(settings.levels)[settings.level]
        return {"seed": jnp.where(settings.level < 0, seed, chosen)}

    def observe(self, frame: Arrays, first: jax.Array) -> Observation:
        return Observation(
            first=jnp.repeat(first[:, None], self.spec.views, axis=1),
            masks=with_prefix(MASK, frame),
            **{name: frame[name] for name in Observation._fields if name in frame},
        )

    def _exchange(
        self, link: Link | None, restart: jax.Array, moves: dict[str, Any], settings: Settings
    ) -> tuple[Link, dict[str, jax.Array]]:
        start, orders = moves["start"], {"action": moves["action"]}
        return self.exchange(link, restart, start, orders, self.fields(settings), settings.idle)
