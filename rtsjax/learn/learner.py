"""One update: the actors' program plays a rollout, and the learner's program learns from it.

With `algo.lag`, the actors stay that many rollouts ahead, on a thread of their own. Which weights
play which rollout is fixed by its number and not by timing, so such a run is still reproducible.
"""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jax.stages import Lowered

from rtsjax.env import Env, Tree, observation_shapes
from rtsjax.nets.network import Network
from rtsjax.runtime import devices
from rtsjax.runtime.devices import AXIS, BATCH, REPLICATED
from rtsjax.runtime.ops import accelerated

from . import rollout, targets
from .config import Algo
from .rollout import ActorParams, ActorState, FrozenNetworks, FrozenParams, Rollout, StageSpec
from .sgd import Metrics, init_opt_state, sgd_epochs


class TrainState(NamedTuple):
    """Nothing here belongs to one device, so a run can resume on any number of them.

    Rollouts that are queued but not yet learned from are no part of it: `earlier` plays them again.
    """

    params: Tree
    last_best: Tree
    updates: jax.Array  # int32
    earlier: tuple[ActorParams, ...]  # Of the last `algo.lag` updates, oldest first.
    opt_state: Tree
    key: jax.Array
    games: ActorState

    @property
    def players(self) -> ActorParams:
        return ActorParams(self.params, self.last_best, self.updates)


LAYOUT = TrainState(*[REPLICATED] * 6, BATCH)  # type: ignore[arg-type, call-arg]
ALONE, NOBODY = FrozenNetworks(), FrozenParams()


class Learner:
    """`init` gives a state, and `update` consumes one for the next. Close it after the last.

    Given a `lesson`, an update's metrics include the array of `rollout.results`. Given a lineup,
    they include `Step.bouts` and the `rivals` of the games in progress. Several states can take
    turns, each with a `batch` number of its own.
    """

    def __init__(
        self,
        env: Env,
        network: Network,
        algo: Algo,
        mesh: Mesh,
        lesson: StageSpec | None = None,
        cast: FrozenNetworks = ALONE,
    ) -> None:
        algo.check_devices(algo.split(network.recurrent), mesh.size)
        self.env, self.network, self.algo, self.mesh = env, network, algo, mesh
        self._lesson, self._graded = lesson or StageSpec(), lesson is not None
        self._cast = cast._replace(rivals=(network,)) if algo.last_best.opponent_share else cast
        self._restart = devices.jit_shard_map(self._new_games, mesh, (REPLICATED,) * 3, BATCH)
        self._start = devices.jit_shard_map(self._new_state, mesh, (REPLICATED,) * 4, LAYOUT)
        play = partial(rollout.unroll, env, network, algo, self._lesson, self._cast)
        sources = REPLICATED, REPLICATED, BATCH, REPLICATED, REPLICATED
        self.play = devices.jit_shard_map(play, mesh, sources, rollout.LAYOUT)
        inputs = REPLICATED, REPLICATED, rollout.LAYOUT, REPLICATED
        self.learn = devices.jit_shard_map(self._learn, mesh, inputs, REPLICATED, donate=1)
        self._actors = ThreadPoolExecutor(1, "actors")
        self._queues: dict[int, deque[Future[tuple[Rollout, dict]]]] = defaultdict(deque)
        self._idle_since: float | None = None
        self.pure = False  # Known once lowered: playing calls no engine, so it can be thrown away.

    def init(
        self, seed: int, levels: Tree, params: Tree = None, lineup: Tree = None, batch: int = 0
    ) -> TrainState:
        """The weights are random, unless `params` is given."""
        self._drop(batch)
        inputs = *self._start_inputs(seed, levels, params), lineup
        return self._actors.submit(self._on, batch, self._start, *inputs).result()

    def take_over(
        self, state: TrainState, levels: Tree, lineup: Tree = None, batch: int = 0
    ) -> TrainState:
        """A state from another learner or a checkpoint, with new games in this one's env."""
        inputs = state.key, levels, lineup
        games = self._actors.submit(self._on, batch, self._restart, *inputs).result()
        return state._replace(games=games)

    def abstract_state(self, levels: Tree, params: Tree = None) -> TrainState:
        """The shapes and shardings of a state."""
        return self._start.eval_shape(*self._start_inputs(0, levels, params), None)

    def lower(
        self, state: TrainState, levels: Tree, others: FrozenParams = NOBODY
    ) -> Iterator[Lowered]:
        """The actors' program and then the learner's. The arguments may be just shapes."""
        inputs = state.players, state.key, state.games, levels, others
        traced = self.play.trace(*inputs)
        self.pure = not traced.jaxpr.effects
        yield traced.lower()
        played = self.play.eval_shape(*inputs)
        yield self.learn.lower(state.players, state.opt_state, played, np.float32(0))

    def compile(
        self, state: TrainState, levels: Tree, others: FrozenParams = NOBODY
    ) -> Callable[[], None]:
        """Start compiling both programs for an abstract state. Call the result to wait for them."""
        background = ThreadPoolExecutor(1)  # Each takes every core, and together twice the memory.
        play, learn = (background.submit(p.compile) for p in self.lower(state, levels, others))

        def wait() -> None:
            with background:
                self.play, self.learn = play.result(), learn.result()

        return wait

    def request(
        self,
        state: TrainState,
        levels: Callable[[int], Tree],
        others: FrozenParams = NOBODY,
        batch: int = 0,
    ) -> None:
        """Have the actors play the rollouts that the update of `state` queues, if they lack any.

        `levels(n)` is the pool for the rollout that is learned from n updates after that one.
        """
        line, queue = (*state.earlier, state.players), self._queues[batch]
        for ahead in range(len(queue), len(line)):
            inputs = line[ahead], queue[-1] if queue else None, state, levels(ahead), others
            queue.append(self._actors.submit(self._act, batch, *inputs))

    def update(
        self,
        state: TrainState,
        levels: Callable[[int], Tree],
        progress: float,
        others: FrozenParams = NOBODY,
        batch: int = 0,
        then: Callable[[TrainState], None] = lambda state: None,
    ) -> tuple[TrainState, dict[str, Any]]:
        """`then` gets the next state once it is dispatched, before the metrics are read."""
        self.request(state, levels, others, batch)
        began = time.monotonic()
        played, times = self._queues[batch].popleft().result()
        ready = time.monotonic()
        (params, last_best, updates), opt_state, metrics = self.learn(
            state.players, state.opt_state, played, np.float32(progress)
        )
        earlier = (*state.earlier, state.players)[1:]
        state = TrainState(params, last_best, updates, earlier, opt_state, played.key, played.games)
        del played  # The next rollout takes its memory.
        then(state)
        metrics = {name: x if x.ndim else x.item() for name, x in jax.device_get(metrics).items()}
        times |= {"learner_wait_seconds": ready - began, "learn_seconds": time.monotonic() - ready}
        return state, metrics | times

    def close(self) -> None:
        """Drop the queued rollouts, and wait for the one under way."""
        for batch in self._queues:
            self._drop(batch)
        self.wait()

    def wait(self) -> None:
        """For the rollouts that have been requested."""
        self._actors.submit(lambda: None).result()

    def _drop(self, batch: int) -> None:
        while self._queues[batch]:
            self._queues[batch].pop().cancel()

    def _on(self, batch: int, program: Callable[..., Tree], *inputs: Tree) -> Tree:
        """Only the actors' thread calls this, so no two batches reach the engines at once."""
        self.env.select(batch)
        return jax.block_until_ready(program(*inputs))

    def _act(
        self,
        batch: int,
        players: ActorParams,
        before: Future | None,
        state: TrainState,
        *rest: Tree,
    ) -> tuple[Rollout, dict[str, float]]:
        """Go on from the rollout `before`, or else from `state`. Also returns the actors' times."""
        if not accelerated():  # A CPU would hold this rollout beside the one being learned from.
            jax.block_until_ready(state.updates)
        began = time.monotonic()
        idle = began - (self._idle_since or began)
        start = before.result()[0] if before else state
        played = self._on(batch, self.play, players, start.key, start.games, *rest)
        self._idle_since = time.monotonic()
        return played, {"actor_wait_seconds": idle, "play_seconds": self._idle_since - began}

    def _start_inputs(self, seed: int, levels: Tree, params: Tree = None) -> tuple[Tree, ...]:
        params = params or self.network.initial_params(seed, observation_shapes(self.env))
        return params, np.uint32(seed), levels

    def _new_state(self, params: Tree, seed: jax.Array, levels: Tree, lineup: Tree) -> TrainState:
        key, players = jax.random.key(seed), ActorParams(params, params, jnp.int32(0))
        opt_state, games = init_opt_state(self.algo, params), self._new_games(key, levels, lineup)
        return TrainState(*players, (players,) * self.algo.lag, opt_state, key, games)

    def _new_games(self, key: jax.Array, levels: Tree, lineup: Tree) -> ActorState:
        count = self.algo.games // self.mesh.size
        keys, level_keys = (
            devices.game_keys(jax.random.fold_in(key, self.algo.games + n), count) for n in (1, 2)
        )
        terms, cast = (self.env.spec, self.algo, self._lesson), self._cast
        numbers = devices.game_numbers(count)
        lineup = rollout.lineup_for(*terms, lineup, numbers)
        settings = rollout.settings_for(*terms, cast.bots, lineup, levels, level_keys, numbers)
        state, observation = self.env.reset(keys, settings)
        observation = rollout.narrow(observation, self.algo.precision)
        own, teacher, *rivals = (
            each and each.blank_memory(observation)
            for each in (self.network, cast.teacher, *cast.rivals)
        )
        age = jnp.zeros(count, jnp.int32)
        return ActorState(state, observation, age, lineup, own, teacher, tuple(rivals))  # type: ignore[arg-type]

    def _learn(
        self, players: ActorParams, opt_state: Tree, played: Rollout, progress: jax.Array
    ) -> tuple[ActorParams, Tree, Metrics]:
        network, algo, steps = self.network, self.algo, played.steps
        opinions = targets.reevaluate(network, algo, players.params, played)
        batch = targets.compute_targets(algo, self.env.spec.rewards, steps, *opinions)
        warming = players.updates < algo.critic_warmup if algo.critic_warmup else None
        inputs = batch, steps.memory, played.shuffle, progress, warming
        params, opt_state, metrics = sgd_epochs(network, algo, players.params, opt_state, *inputs)
        metrics |= rollout.summarise(self.env.spec, steps)
        if self._graded:
            metrics["results"] = rollout.results(steps.outcome, steps.points, self._lesson)
        if steps.bouts is not None:
            bouts = jax.lax.all_gather(steps.bouts, AXIS, axis=1, tiled=True)
            metrics["bout_rivals"], metrics["bout_points"] = bouts
            metrics["rivals"] = jax.lax.all_gather(played.games.lineup.rival, AXIS, tiled=True)
        metrics["lag"] = players.updates - played.updates
        return players._replace(params=params, updates=players.updates + 1), opt_state, metrics
