"""Pools of engines as a function that can be traced: one ordered callback per device and step."""

import logging
import math
import pickle
import traceback
import weakref
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from rtsjax.base import cluster
from rtsjax.base.errors import EngineError, UserError
from rtsjax.env import Env, Observation, Outcome
from rtsjax.runtime import devices, overlap, setup
from rtsjax.runtime.callbacks import call_host

from .engine import Engine, Engines, Field
from .workers.memory import HEAD, IDLE, RESET, STEP, WORD, WorkerSpec, record_type
from .workers.pool import WorkerPool

Arrays = Mapping[str, jax.Array]


class Link(NamedTuple):
    """Ties a state to the games on the host. Keep the newest one in the state."""

    stamp: jax.Array  # uint32 [B]
    restarts: jax.Array  # int32 [B]: workers that the last exchange replaced

    @property
    def lost(self) -> jax.Array:
        """bool [B]: there is no such game any more, and its frame is all zeros."""
        return self.stamp == 0


@dataclass(eq=False)
class Bridged(Env):
    """An env whose `reset` and `step` each call `exchange` once, and then `cut_off`."""

    engines: Engines = field(default_factory=Engines)  # The processes that run the real engine.

    @abstractmethod
    def engine(self) -> Engine:
        """A new engine, not started."""

    @abstractmethod
    def frame(self) -> dict[str, Field]:
        """What the engine returns."""

    def exchange(
        self,
        link: Link | None,
        restart: jax.Array,
        start: Arrays,
        orders: Arrays,
        fields: Mapping[str, Field] | None = None,
        idle: jax.Array | None = None,
    ) -> tuple[Link, dict[str, jax.Array]]:
        """Reset the games in `restart` [B] from `start`, and step the others with `orders`.

        Each array leads with B. Every call must pass the same entries, shapes and dtypes.
        `fields` replaces `frame()`, for an engine whose frames take their size from the level.
        Games that are `idle` are dropped, as if lost.
        """
        games = len(restart)
        half = overlap.claim_half()
        batch = games * half.groups if half else games
        work = self._worker_spec(batch, fields or self.frame(), start=start, orders=orders)
        stamp = jnp.zeros(games, jnp.uint32) if link is None else link.stamp
        command = jnp.where(False if idle is None else idle, IDLE, jnp.where(restart, RESET, STEP))
        columns = [stamp, command.astype(jnp.uint32)]
        columns += [part[name] for part in (start, orders) for name in sorted(part)]
        request = jnp.concatenate([_to_words(column) for column in columns], axis=1).ravel()
        device, sharing = devices.place()
        sender = jnp.array([device, half.group if half else 0], jnp.uint32)
        message = jnp.concatenate([sender, request])
        call = _Call(work, sharing, games)
        answers = jnp.zeros((games, work.answer_words), jnp.uint32)
        shape = jax.ShapeDtypeStruct(answers.shape, answers.dtype)
        if half is None:
            answers = call_host(partial(self._pools.answer, call), shape, message)
        elif half.sends:
            call_host(partial(self._pools.send, call), None, message)
        else:
            answers = call_host(partial(self._pools.receive, call), shape, sender)
        entries: Any = work.frame.fields
        frame = {
            name: _from_words(answers[:, HEAD + offset // WORD :], dtype)
            for name, (dtype, offset) in entries.items()
        }
        return Link(answers[:, 0], answers[:, 1].astype(jnp.int32)), frame

    def at_once(self, usual: int) -> int:
        return min(usual, (self.engines.own_process and self.engines.workers) or usual)

    def block(self) -> int | None:
        return None  # A pool knows its games by their places in the whole batch.

    def overlapping_groups(self, games: int) -> int:
        if games % (self.engines.groups or 1):
            share = f"the {games} games of each device: algo.games / devices"
            raise UserError(f"env.engines.groups={self.engines.groups} must divide {share}.")
        return math.gcd(games, self._pools.groups)

    def without_bots(self) -> Self:
        return self  # A copy would not share its engines.

    def select(self, batch: int) -> None:
        self._pools.batch = batch

    def check(self) -> None:
        if not self._pools.tried:  # Start one engine, and end it.
            _warn_of_too_few_cpus(self.engines)
            work = self._worker_spec(1, self.frame(), start={}, orders={})
            once = replace(self.engines, max_failures=1)
            with closing(WorkerPool(work, _workers(once, games=1, sharing=1), once)) as pool:
                pool.send(np.zeros(1, work.request), wake=True)
                pool.receive()
            if pool.error:
                raise EngineError(f"The engine of {self.spec.game} does not start. {pool.error}")
            self._pools.tried = True
        if bug := self._pools.bug:
            raise EngineError(f"The workers for {self.spec.game} could not be run:\n{bug}")
        if error := self._pools.error:
            limit = f"{self.engines.max_failures} times in a row (env.engines.max_failures)"
            problem = f"The engine of {self.spec.game} failed {limit}"
            raise EngineError(f"{problem}. The last time:\n{error}")

    def close(self) -> None:
        jax.effects_barrier()
        self._pools.close()

    @cached_property
    def _pools(self) -> "_Pools":
        return _Pools(self.engines)

    def _worker_spec(
        self, games: int, frame: Mapping[str, Field], start: Arrays, orders: Arrays
    ) -> WorkerSpec:
        fields = {
            name: entry._replace(dtype=jax.dtypes.canonicalize_dtype(entry.dtype))
            for name, entry in frame.items()
        }
        # The stamp tells which of a game's states a request follows from.
        request: list[tuple] = [("stamp", np.uint32), ("command", np.uint32)]
        for part, arrays in (("start", start), ("orders", orders)):
            sent = {name: Field(x.shape[1:], x.dtype) for name, x in sorted(arrays.items())}
            request.append((part, record_type(sent)))
        engine = pickle.dumps(self.engine())
        return WorkerSpec(engine, fields, np.dtype(request), frame=record_type(fields), games=games)


def blank(link: Link, arrays: Any) -> Any:
    """Zeros for each lost game, in place of whatever was made of its empty frame."""

    def clear(leaf: jax.Array) -> jax.Array:
        return jnp.where(link.lost.reshape(-1, *[1] * (leaf.ndim - 1)), jnp.zeros_like(leaf), leaf)

    return jax.tree.map(clear, arrays)


def cut_off(link: Link, observation: Observation, outcome: Outcome) -> tuple[Observation, Outcome]:
    """Make each lost game's step an `Outcome.fault`, and count it. Reset it in the next step."""
    observation, outcome = blank(link, (observation, outcome))
    counts = {"engine_restarts": link.restarts, "games_lost": link.lost.astype(jnp.int32)}
    return observation, outcome._replace(
        truncated=outcome.truncated | link.lost,
        done=outcome.done | link.lost,
        stats=outcome.stats | counts,
    )


class _Call(NamedTuple):
    """What a callback is traced with. Its message begins with the device's and group's numbers."""

    work: WorkerSpec  # For all the games of a device.
    sharing: int  # The devices of this process.
    games: int  # In the call: all those, or one group.


class _Pools:
    """A pool for each device, selected batch, and kind of batch that the env is traced with.

    If a callback raised, the other devices would wait for this one and abort. So none does.
    """

    def __init__(self, options: Engines) -> None:
        self._options = options
        self.tried = False  # Whether an engine has been asked to start.
        self.batch = 0
        self._pools: dict[tuple, WorkerPool] = {}
        self.bug: str | None = None  # A failure outside the engines, such as the cluster's.
        weakref.finalize(self, _close, self._pools)

    @property
    def error(self) -> str | None:
        return next((pool.error for pool in [*self._pools.values()] if pool.error), None)

    @cached_property
    def groups(self) -> int:
        """Each costs a call. That pays once the engines have other cores than the trainer."""
        options = self._options
        if options.groups is None:
            return 2 if options.ray and cluster.has_cpus_elsewhere(options.ray) else 1
        return options.groups

    def answer(self, call: _Call, message: np.ndarray) -> np.ndarray:
        self.send(call, message)
        return self.receive(call, message)

    def send(self, call: _Call, message: np.ndarray) -> None:
        self.tried = True
        with self._noting_bugs():
            if not self.bug:
                requests = message[2:].view(call.work.request)
                group = None if call.games == call.work.games else int(message[1])
                self._pool(call, message[0]).send(requests, group)

    def receive(self, call: _Call, message: np.ndarray) -> np.ndarray:
        with self._noting_bugs():
            if not self.bug:
                return self._pool(call, message[0]).receive()
        return np.zeros((call.games, call.work.answer_words), np.uint32)

    def close(self) -> None:
        _close(self._pools)
        self.bug = None

    def _pool(self, call: _Call, device: np.uint32) -> WorkerPool:
        work = call.work
        key = int(device), self.batch, work.games, work.request, work.frame
        if key not in self._pools:
            workers = _workers(self._options, work.games, call.sharing)
            groups = math.gcd(work.games, self.groups)
            self._pools[key] = WorkerPool(work, workers, self._options, groups=groups)
        return self._pools[key]

    @contextmanager
    def _noting_bugs(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            self.bug = str(error)
        except Exception:  # Such as a limit on processes or open files.
            self.bug = traceback.format_exc().strip()


def _workers(options: Engines, games: int, sharing: int) -> int:
    if options.own_process and options.workers != 0:
        return games
    if options.workers is not None:
        return math.ceil(options.workers / sharing)
    cores = cluster.cpus(options.ray) / jax.process_count() if options.ray else setup.cores()
    return math.ceil(cores / sharing)


def _warn_of_too_few_cpus(options: Engines) -> None:
    if options.ray and options.workers and options.workers > (cpus := cluster.cpus(options.ray)):
        note = "env.engines.workers=%d, but the Ray cluster has %d CPUs. Workers will share them."
        logging.getLogger("rtsjax").warning(note, options.workers, cpus)


def _close(pools: dict[Any, WorkerPool]) -> None:
    while pools:
        pools.popitem()[1].close()


def _to_words(values: jax.Array) -> jax.Array:
    """[B, ...] as uint32 [B, words], in the bytes that NumPy would hold."""
    values = values.reshape(len(values), -1)
    values = values.astype(jnp.uint8) if values.dtype == bool else values
    if (group := WORD // values.dtype.itemsize) > 1:
        values = jnp.pad(values, ((0, 0), (0, -values.shape[1] % group)))
        values = values.reshape(len(values), -1, group)
    return lax.bitcast_convert_type(values, jnp.uint32).reshape(len(values), -1)


def _from_words(words: jax.Array, dtype: np.dtype) -> jax.Array:
    """The entry of this shape and type at the start of each row."""
    if not dtype.itemsize:
        return jnp.zeros((len(words), *dtype.shape), dtype.base)
    games = len(words)
    kind = np.dtype(np.uint8) if dtype.base == np.bool_ else dtype.base
    words = words[:, : math.ceil(dtype.itemsize / WORD)]
    if kind.itemsize > WORD:
        words = words.reshape(games, -1, kind.itemsize // WORD)
    values = lax.bitcast_convert_type(words, kind).reshape(games, -1)
    return values[:, : math.prod(dtype.shape)].reshape(games, *dtype.shape).astype(dtype.base)
