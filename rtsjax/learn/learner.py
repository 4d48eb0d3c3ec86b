"""One update: the actors' program plays a rollout, and the learner's program learns from it.

With `algo.lag`, the actors stay that many rollouts ahead, on a thread of their own. Which weights
play which rollout is fixed by its number and not by timing, so such a run is still reproducible.
"""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jax.stages import Compiled, Lowered

from rtsjax.env import Env, Tree, observation_shapes
from rtsjax.nets.network import Network
from rtsjax.runtime.devices import AXIS, BATCH, REPLICATED, jit_shard_map
from rtsjax.runtime.ops import accelerated

from . import rollout, targets
from .config import Algo
from .metrics import Metrics, stage_scores, summarise
from .opponents import SELF
from .rollout import ActorParams, ActorState, FrozenNetworks, FrozenParams, Rollout, StageSpec
from .sgd import init_opt_state, sgd_epochs

LevelsAhead = Callable[[int], Tree]  # The levels for the rollout of so many updates from now.


class TrainState(NamedTuple):
    """Nothing here belongs to one device, so a run can resume on any number of them.

    Rollouts that are queued but not yet learned from are no part of it: `earlier` plays them again.
    """

    params: Tree
    last_best: Tree  # The weights that last beat their predecessor in an evaluation.
    updates: jax.Array  # int32
    earlier: tuple[ActorParams, ...]  # The actors' queue: the last `algo.lag`, oldest first.
    opt_state: Tree
    key: jax.Array
    games: ActorState

    @property
    def actor_params(self) -> ActorParams:
        return ActorParams(self.params, self.last_best, self.updates)


class Clock(NamedTuple):
    """What the schedules read. It is traced, so another learning rate compiles nothing."""

    progress: Any  # The fraction of the run that is over.
    rate_start: Any
    rate_end: Any


LAYOUT = TrainState(*[REPLICATED] * 6, BATCH)  # type: ignore[arg-type, call-arg]


class Learner:
    """`init` gives a state, and `update` consumes one for the next. Close it after the last.

    `unroll` is the compiled `rollout.unroll`, and `learn` the compiled `_learn`. In a league,
    several states take turns, each with a `learner_id` and games of its own.
    """

    def __init__(
        self,
        env: Env,
        network: Network,
        algo: Algo,
        mesh: Mesh,
        stage: StageSpec | None = None,
        frozen: FrozenNetworks = FrozenNetworks(),  # noqa: B008
    ) -> None:
        algo.check_devices(algo.split(network.recurrent), mesh.size)
        self.env = env
        self.network = network
        self.algo = algo
        self.learning_rate = algo.learning_rate  # Its `start` and `end` may change at any time.
        self._stage = stage
        self._opposed = frozen.opponent != SELF
        if algo.last_best.opponent_share:
            frozen = frozen._replace(opponents=(network,))
        setup = rollout.RolloutSetup(env, network, algo, stage or StageSpec(), frozen)
        self._start = jit_shard_map(partial(_new_state, setup), mesh, (REPLICATED,) * 4, LAYOUT)
        self._restart = jit_shard_map(partial(rollout.reset, setup), mesh, (REPLICATED,) * 3, BATCH)
        unroll = partial(rollout.unroll, setup)
        unroll_specs = REPLICATED, REPLICATED, BATCH, REPLICATED, REPLICATED
        self.unroll = jit_shard_map(unroll, mesh, unroll_specs, rollout.LAYOUT)
        learn_specs = REPLICATED, REPLICATED, rollout.LAYOUT, REPLICATED
        self.learn = jit_shard_map(self._learn, mesh, learn_specs, REPLICATED, donate=1)
        self._actors = ThreadPoolExecutor(1, "actors")
        self._queues: dict[int, deque[Future[tuple[Rollout, dict]]]] = defaultdict(deque)
        self._idle_since: float | None = None
        self.pure = (
            False  # Known once lowered: it calls no engine, so a rollout is safe to discard.
        )

    def _learn(
        self, actor: ActorParams, opt_state: Tree, played: Rollout, clock: Clock
    ) -> tuple[ActorParams, Tree, Metrics]:
        """Targets, then epochs of SGD. Metrics under `stage/` and `match/` are arrays."""
        network, steps = self.network, played.transitions
        rates = replace(self.algo.learning_rate, start=clock.rate_start, end=clock.rate_end)
        algo = replace(self.algo, learning_rate=rates)
        outputs, bootstrap = targets.reevaluate(network, algo, actor.params, played)
        spec, progress = self.env.spec, clock.progress
        shaped = targets.with_shaping(algo, spec, steps, progress)
        batch = targets.compute_targets(algo, spec.rewards, shaped, outputs, bootstrap)
        if outputs.ownership is not None and bootstrap.ownership is not None:
            owners = outputs.ownership, bootstrap.ownership
            batch = targets.with_ownership(algo, spec, batch, played, owners, progress)
        if algo.losses:
            batch = targets.with_consequences(batch, played)
        params, opt_state, metrics = sgd_epochs(
            network,
            algo,
            actor.params,
            opt_state,
            batch,
            initial_memory=steps.memory,
            keys=played.shuffle_keys,
            progress=progress,
            critic_only=actor.updates < algo.critic_warmup if algo.critic_warmup else None,
        )
        metrics |= summarise(spec, steps, self._opposed)
        if (stage := self._stage) is not None:
            metrics["stage/scores"] = stage_scores(steps.outcome, steps.score, stage.rehearsing)
        if steps.match_results is not None:
            results = jax.lax.all_gather(steps.match_results, AXIS, axis=1, tiled=True)
            metrics["match/opponents"], metrics["match/scores"] = results
            playing = played.games.lineup.rival
            metrics["match/playing"] = jax.lax.all_gather(playing, AXIS, tiled=True)
        metrics["lag"] = actor.updates - played.updates
        return actor._replace(params=params, updates=actor.updates + 1), opt_state, metrics

    def update(
        self,
        state: TrainState,
        levels: LevelsAhead,
        progress: float,
        frozen: FrozenParams = FrozenParams(),  # noqa: B008
        learner_id: int = 0,
        on_dispatch: Callable[[TrainState], None] = lambda state: None,
    ) -> tuple[TrainState, dict[str, Any]]:
        """Learn from the oldest rollout. `on_dispatch` gets the next state before it is ready."""
        self.request(state, levels, frozen, learner_id)
        began = time.monotonic()
        played, times = self._queues[learner_id].popleft().result()
        ready = time.monotonic()
        (params, last_best, updates), opt_state, metrics = self.learn(
            state.actor_params, state.opt_state, played, self.clock(progress)
        )
        earlier = (*state.earlier, state.actor_params)[1:]
        state = TrainState(params, last_best, updates, earlier, opt_state, played.key, played.games)
        del played  # The next rollout takes its memory.
        on_dispatch(state)
        metrics = {name: x if x.ndim else x.item() for name, x in jax.device_get(metrics).items()}
        times |= {"learner_wait_seconds": ready - began, "learn_seconds": time.monotonic() - ready}
        return state, metrics | times

    def clock(self, progress: float) -> Clock:
        return Clock(*np.array([progress, self.learning_rate.start, self.learning_rate.end], "f"))

    def request(
        self, state: TrainState, levels: LevelsAhead, frozen: FrozenParams, learner_id: int
    ) -> None:
        """Fill the actors' queue: a rollout for the update of `state`, and `algo.lag` more."""
        actors = (*state.earlier, state.actor_params)
        queue = self._queues[learner_id]
        for ahead in range(len(queue), len(actors)):
            act = partial(self._act, learner_id, actors[ahead], levels(ahead), frozen)
            queue.append(self._actors.submit(act, state, previous=queue[-1] if queue else None))

    def init(
        self,
        seed: int,
        levels: Tree,
        params: Tree = None,
        matchup: Tree = None,
        learner_id: int = 0,
    ) -> TrainState:
        """The weights are random, unless `params` is given."""
        self._drop(learner_id)
        params = params or self.network.initial_params(seed, observation_shapes(self.env))
        start = partial(self._start, params, np.uint32(seed), levels, matchup)
        return self._actors.submit(self._run, learner_id, start).result()

    def with_new_games(
        self, state: TrainState, levels: Tree, matchup: Tree = None, learner_id: int = 0
    ) -> TrainState:
        """A state from another learner or a checkpoint, with new games in this one's env."""
        restart = partial(self._restart, state.key, levels, matchup)
        return state._replace(games=self._actors.submit(self._run, learner_id, restart).result())

    def abstract_state(self, levels: Tree, params: Tree) -> TrainState:
        """The shapes and shardings of a state."""
        return self._start.eval_shape(params, np.uint32(0), levels, None)

    def lower(self, state: TrainState, levels: Tree, frozen: FrozenParams) -> Iterator[Lowered]:
        """The actors' program and then the learner's. The arguments may be just shapes."""
        traced = self.unroll.trace(state.actor_params, state.key, state.games, levels, frozen)
        self.pure = not traced.jaxpr.effects
        yield traced.lower()
        played = self.unroll.eval_shape(state.actor_params, state.key, state.games, levels, frozen)
        yield self.learn.lower(state.actor_params, state.opt_state, played, self.clock(0))

    def compile(self, state: TrainState, levels: Tree, frozen: FrozenParams) -> Callable[[], None]:
        """Start compiling both programs for an abstract state. Call the result to wait for them."""
        if isinstance(self.learn, Compiled):  # For an earlier run or visit to its stage.
            return lambda: None
        background = ThreadPoolExecutor(1)  # Each takes every core, and together twice the memory.
        unroll, learn = (background.submit(p.compile) for p in self.lower(state, levels, frozen))

        def wait() -> None:
            with background:
                self.unroll, self.learn = unroll.result(), learn.result()

        return wait

    def close(self) -> None:
        """Drop the queued rollouts, and wait for the one under way."""
        for learner_id in self._queues:
            self._drop(learner_id)
        self.wait()
        self._idle_since = None

    def wait(self) -> None:
        """For the rollouts that have been requested."""
        self._actors.submit(lambda: None).result()

    def _drop(self, learner_id: int) -> None:
        while self._queues[learner_id]:
            self._queues[learner_id].pop().cancel()

    def _run(self, learner_id: int, program: Callable[[], Tree]) -> Tree:
        """Only the actors' thread calls this, so no two learners reach the engines at once."""
        self.env.select(learner_id)
        return jax.block_until_ready(program())

    def _act(
        self,
        learner_id: int,
        actor: ActorParams,
        levels: Tree,
        frozen: FrozenParams,
        state: TrainState,
        previous: Future | None,
    ) -> tuple[Rollout, dict[str, float]]:
        """Go on from the `previous` rollout, or else from `state`. Also returns the times."""
        if not accelerated():  # A CPU would hold this rollout beside the one being learned from.
            jax.block_until_ready(state.updates)
        began = time.monotonic()
        idle = began - (self._idle_since or began)
        start = previous.result()[0] if previous else state
        unroll = partial(self.unroll, actor, start.key, start.games, levels, frozen)
        played = self._run(learner_id, unroll)
        self._idle_since = time.monotonic()
        return played, {"actor_wait_seconds": idle, "play_seconds": self._idle_since - began}


def _new_state(
    setup: rollout.RolloutSetup, params: Tree, seed: jax.Array, levels: Tree, matchup: Tree
) -> TrainState:
    key = jax.random.key(seed)
    actor = ActorParams(params, last_best=params, updates=jnp.int32(0))
    opt_state = init_opt_state(setup.algo, params)
    games = rollout.reset(setup, key, levels, matchup)
    return TrainState(*actor, (actor,) * setup.algo.lag, opt_state, key, games)
