"""OpenRA's traffic for `throughput`, with the engine's own ticks as the baseline."""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from benchmarks import bridged
from benchmarks.timing import Job, SelfTimed
from envs_bridged.openra.engine import OpenRABackend
from envs_bridged.openra.env import OpenRA
from rtsjax.env import Tree, training_settings


class OpenRATraffic(bridged.BridgedTraffic):
    """The games of `scripted`, whose actions are then given as a policy's would be."""

    env: OpenRA
    TURNS = 200
    CLOCK = "cpu"

    def record(self) -> None:
        env: Any = self._copy()
        bots = np.full((self.games, env.spec.players), env.spec.bots.index("scripted"), np.int32)
        settings = training_settings(self.levels, self.games)._replace(bots=bots)  # type: ignore[arg-type]
        with env:
            state = jax.jit(env.reset)(self.keys[0], settings)[0]
            step = jax.jit(env.step)
            rows = [(~state.done, state.moves["start"], state.meant)]
            for keys in self.keys[1:]:
                restart = state.done
                state = step(state, state.meant, keys, settings)[0]
                rows.append((restart, state.moves["start"], state.meant))
            restart, start, meant = jax.tree.map(lambda *leaves: np.stack(leaves), *rows)
        start["bots"][:] = -1
        self.actions = meant[1:]
        self.calls = (restart, start, {"action": meant})
        self.fields = env.fields(settings), None

    def baseline(self) -> Job:
        """A process for each game, whose time counts only while the engine loads or ticks."""
        remotes = self._remotes(self.games)

        def run() -> int:
            for game, remote in enumerate(remotes):
                calls = jax.tree.map(lambda leaf, game=game: leaf[:, game], self.calls)
                remote.send(_engine_seconds, self.env.engine(), calls)
            job.cpu += sum(remote.receive() for remote in remotes)
            return self.calls[0].size

        job = SelfTimed(run)
        run()
        job.cpu = 0
        return job


def _engine_seconds(engine: OpenRABackend, calls: Tree) -> float:
    spent = 0.0

    def timed(function: Callable) -> Callable:
        def call(*arguments: Any) -> Any:
            nonlocal spent
            began = time.process_time()
            answer = function(*arguments)
            spent += time.process_time() - began
            return answer

        return call

    engine.start()
    for turn, restart in enumerate(calls[0]):
        given = {name: column[turn] for name, column in calls[1 if restart else 2].items()}
        if restart:
            timed(engine.close)()
            game = timed(engine.open)(given)
            game.advance = timed(game.advance)
            engine.begin(game, given)
        else:
            engine.step(given)
    return spent
