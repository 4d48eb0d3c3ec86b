"""Games of any bridged env, played again by its bare engines, the bridge and the whole env."""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from envs_bridged.callback import Bridged, Link
from rtsjax.base.remote import Remote
from rtsjax.env import Observation, Tree, observation_shapes, stack_levels, training_settings
from rtsjax.nets.config import Model
from rtsjax.nets.network import Network
from rtsjax.runtime import devices, setup
from rtsjax.runtime.devices import REPLICATED, TIME_BATCH

from . import bare
from .timing import Job, compiled


class BridgedTraffic:
    """An untrained policy's games. Every job makes the same calls to the same engines."""

    TURNS = 100  # After the reset.
    CLOCK = "wall"  # Or "cpu", for a baseline that does not run as the bridge's engines do.

    def __init__(self, env: Bridged, games: int, turns: int | None = None) -> None:
        self.env = env
        self.games = games
        self._stack = ExitStack()
        self.levels = stack_levels([env.level(seed) for seed in range(games)])
        self.keys = jax.random.split(jax.random.key(0), (1 + (turns or self.TURNS), games))

    def record(self) -> None:
        env = self._copy()
        calls = []
        network = Network(Model(), "float32", env.spec.heads)
        params = network.initial_params(0, observation_shapes(env))
        exchange = env.exchange

        def spy(link: Link | None, *call: Any) -> Any:
            calls.append(call[:3])
            self.fields = call[3:]
            return exchange(link, *call)

        def turn(carry: tuple[Tree, Observation], keys: jax.Array) -> tuple:
            action = network.act(params, carry[1], keys).action
            state, view, _ = env.step(carry[0], action, keys, settings)
            return (state, view), (action, calls.pop())

        def play() -> tuple[jax.Array, Tree]:
            start = env.reset(self.keys[0], settings)
            first = calls.pop()
            history: Tree = jax.lax.scan(turn, start, self.keys[1:])[1]
            actions, later = history
            return actions, jax.tree.map(lambda a, b: jnp.concatenate([a[None], b]), first, later)

        env.exchange = spy  # type: ignore[method-assign, assignment]
        settings = training_settings(self.levels, self.games)
        with env:
            self.actions, self.calls = jax.device_get(jax.jit(play)())

    def baseline(self) -> Job:
        """As many processes as the bridge has, with no shared memory, checks or waiting."""
        count = self.games if self.env.engines.own_process else self.env.engines.workers
        remotes = self._remotes(setup.cores() if count is None else count or 1)
        shares = np.array_split(range(self.games), len(remotes))
        for remote, rows in zip(remotes, shares, strict=True):
            calls = jax.tree.map(lambda leaf, rows=rows: leaf[:, rows], self.calls)
            remote.send(bare.load, self.env.engine(), calls)
        for remote in remotes:
            remote.receive()

        def run() -> int:
            for remote in remotes:
                remote.send(bare.play)
            return sum(remote.receive() for remote in remotes)

        run()
        return Job(run)

    def jobs(
        self, games: int, device_count: int | None, names: Sequence[str] = ("rules", "env", "idle")
    ) -> dict[str, Job]:
        """`rules` is the bridge alone, and `idle` is its callback with no work for engines."""
        self._batch = games
        pick = np.resize(range(self.games), games)
        calls, actions, keys = jax.tree.map(
            lambda leaf: leaf[:, pick], (self.calls, self.actions, self.keys)
        )
        env = self._copy()
        mesh = devices.mesh(device_count, games)

        def bridge(busy: bool) -> Callable[[Tree], Any]:
            def turn(link: Link, call: Tree) -> tuple[Link, Tree]:
                return env.exchange(link, call[0] & busy, *call[1:], *self.fields)

            def play(calls: Tree) -> Any:
                zeros = jnp.zeros(calls[0].shape[1], jnp.int32)
                return jax.lax.scan(turn, Link(zeros.astype(jnp.uint32), zeros), calls)

            return play

        def whole(actions: jax.Array, keys: jax.Array, levels: Tree) -> Any:
            def turn(carry: tuple[Tree, Observation], inputs: Tree) -> tuple:
                action, keys = inputs
                state, view, outcome = env.step(carry[0], action, keys, settings)
                return (state, view), outcome

            settings = training_settings(levels, keys.shape[1])
            return jax.lax.scan(turn, env.reset(keys[0], settings), (actions, keys[1:]))

        programs: dict[str, tuple[Any, Any, Any]] = {  # A function, its layout and its arguments.
            "rules": (bridge(True), (TIME_BATCH,), (calls,)),
            "env": (whole, (TIME_BATCH, TIME_BATCH, REPLICATED), (actions, keys, self.levels)),
            "idle": (bridge(False), (TIME_BATCH,), (calls,)),
        }
        return {
            name: compiled(function, mesh, layout, arguments, steps=keys.size)
            for name, (function, layout, arguments) in programs.items()
            if name in names
        }

    def findings(self, jobs: dict[str, Job]) -> dict[str, Any]:
        """Takes the `idle` job out, as it makes no steps."""
        idle = jobs.pop("idle")
        bridge, alone = (
            jobs[name].steps / getattr(jobs[name], self.CLOCK) for name in ("rules", "baseline")
        )
        figures = {
            "of the bare loop's speed": bridge / alone,
            "microseconds a callback": 1e6 * idle.wall / (idle.steps / self._batch),
        }
        return {"bridge": figures}

    def close(self) -> None:
        self._stack.close()

    def _remotes(self, count: int) -> list[Remote]:
        return [self._stack.enter_context(closing(Remote())) for _ in range(count)]

    def _copy(self) -> Bridged:
        """With engines of its own."""
        return self._stack.enter_context(dataclasses.replace(self.env))
