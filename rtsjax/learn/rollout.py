"""Play a batch of games for some steps. No device waits for another here."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.base import scoring
from rtsjax.env import (
    Env,
    Observation,
    Outcome,
    Settings,
    Spec,
    Tree,
    split_action,
    to_slots,
    training_settings,
)
from rtsjax.nets.network import Network, PolicyOutput
from rtsjax.runtime.devices import AXIS, BATCH, REPLICATED, TIME_BATCH, game_keys, game_numbers
from rtsjax.runtime.ops import in_rows, scan_blocks, tree_where

from . import opponents
from .config import Algo
from .opponents import SELF, Matchup, OpponentPool, bot_code


class ActorParams(NamedTuple):
    """The weights that a rollout is played with."""

    params: Tree
    last_best: Tree
    updates: jax.Array  # int32: how many went into `params`


class StageSpec(NamedTuple):
    """What a stage of a curriculum asks of the games."""

    opponent: str | None = None  # A bot that holds every seat but the first.
    rehearsing: int = 0  # The last so many games of the batch play earlier stages' levels,
    own_levels: int = 0  # which the pool holds after so many of this stage's.


class FrozenNetworks(NamedTuple):
    """The networks that play beside the learner's. They are compiled in."""

    teacher: Network | None = None
    rivals: tuple[Network, ...] = ()  # One for each bank.
    bots: bool = False  # A lineup may name the env's bots.


class FrozenParams(NamedTuple):
    """Their weights, and whom each game meets next. The host may change them at any update."""

    teacher: Tree = None  # By default, the last-best policy teaches.
    banks: tuple[OpponentPool, ...] = ()
    lineup: Matchup | None = None  # For the games of all devices.


class ActorState(NamedTuple):
    """The games in progress. Every leaf leads with B."""

    state: Tree
    observation: Observation  # As `narrow` leaves it.
    age: jax.Array  # int32: steps since the game began
    lineup: Matchup
    memory: jax.Array | None  # The learner's, before `observation`,
    teacher_memory: jax.Array | None  # the teacher's,
    rival_memories: tuple[jax.Array | None, ...]  # and that of each bank.


class Transition(NamedTuple):
    observation: Observation
    memory: jax.Array | None  # Before the observation.
    decision: PolicyOutput
    teacher: PolicyOutput | None  # What the teacher thinks of the same action.
    outcome: Outcome  # A rival's seats are not `valid`.
    points: jax.Array  # float32 [B, P]: what the game is worth to a seat that is `terminated`
    length: jax.Array  # int32 [B]: the game's length if it just ended, or 0
    # Under the host's lineup: each game's rival, int32 [B], and its `rivals.points`.
    bouts: tuple[jax.Array, jax.Array] | None = None


class Rollout(NamedTuple):
    steps: Transition  # [T, B, ...]
    games: ActorState  # After the last step.
    shuffle: jax.Array  # [B]: keys for the learner
    key: jax.Array  # For the next rollout.
    updates: jax.Array  # Of its players.


LAYOUT = Rollout(TIME_BATCH, BATCH, BATCH, REPLICATED, REPLICATED)  # type: ignore[arg-type]


def lineup_for(
    spec: Spec, algo: Algo, lesson: StageSpec, chosen: Matchup | None, numbers: jax.Array
) -> Matchup:
    """For the next games in those places: what the host has `chosen`, or else the config's."""
    if chosen is not None:
        return jax.tree.map(lambda leaf: leaf[numbers], chosen)
    rival = jnp.where(numbers < round(algo.last_best.opponent_share * algo.games), 0, SELF)
    if lesson.opponent is not None:
        rival = jnp.full_like(numbers, bot_code(spec.bots.index(lesson.opponent)))
    zeros = jnp.zeros_like(numbers)
    return Matchup(rival.astype(jnp.int32), zeros, zeros - 1, zeros - 1)


def settings_for(
    spec: Spec,
    algo: Algo,
    lesson: StageSpec,
    bots: bool,
    lineup: Matchup,
    levels: Tree,
    keys: jax.Array,
    numbers: jax.Array,
) -> Settings:
    """For some games, given a key for each and their places in the whole batch."""
    bots = bots or lesson.opponent is not None
    settings = lineup.apply(training_settings(levels, len(keys)), spec.players, bots)
    if lesson.rehearsing:
        own, pool = lesson.own_levels, len(jax.tree.leaves(levels)[0])
        on_stage = numbers < algo.games - lesson.rehearsing
        low, high = jnp.where(on_stage, 0, own), jnp.where(on_stage, own, pool)
        draw = jax.vmap(lambda key, low, high: jax.random.randint(key, (), low, high, jnp.int32))
        settings = settings._replace(level=draw(keys, low, high))
    return settings


def narrow(observation: Observation, precision: str) -> Observation:
    """With its float features in the dtype that the networks compute in."""

    def cast(leaf: jax.Array) -> jax.Array:
        return leaf.astype(precision) if leaf.dtype == jnp.float32 else leaf

    return jax.tree.map(cast, observation)


def unroll(
    env: Env,
    network: Network,
    algo: Algo,
    lesson: StageSpec,
    cast: FrozenNetworks,
    players: ActorParams,
    key: jax.Array,
    games: ActorState,
    levels: Tree,
    others: FrozenParams,
) -> Rollout:
    """`algo.rollout` steps of this device's games."""
    spec, count, banks = env.spec, len(games.age), others.banks
    teaching = players.last_best if others.teacher is None else others.teacher
    if algo.last_best.opponent_share:
        banks = (OpponentPool(jnp.zeros(1, jnp.int32), (players.last_best,)),)
    banks = tuple(bank.stacked(own) for bank, own in zip(banks, cast.rivals, strict=True))
    params, teaching = network.ready(players.params), cast.teacher and cast.teacher.ready(teaching)

    def step(games: ActorState, inputs: tuple[jax.Array, ...]) -> tuple[ActorState, Transition]:
        own_keys, rival_keys, env_keys, level_keys, numbers = inputs
        seen, lineup, teacher, teacher_memory = games.observation, games.lineup, None, None
        settings = settings_for(spec, algo, lesson, cast.bots, lineup, levels, level_keys, numbers)
        decision = network.act(params, seen, own_keys, memory=games.memory)
        if cast.teacher:
            teacher = cast.teacher.score(teaching, seen, decision.action, games.teacher_memory)
            teacher, teacher_memory = teacher._replace(memory=None, parts=None), teacher.memory
        action, rival_memories = opponents.act(
            cast.rivals, banks, lineup, seen, rival_keys, games.rival_memories, decision.action
        )
        state, observation, outcome = env.step(games.state, action, env_keys, settings)
        observation = jax.tree.map(in_rows, narrow(observation, algo.precision))
        age, done = games.age + outcome.valid.any(axis=1), outcome.done
        coming = lineup_for(spec, algo, lesson, others.lineup, numbers)
        memories = decision.memory, teacher_memory, rival_memories
        after = ActorState(
            state, observation, age * ~done, tree_where(done, coming, lineup), *memories
        )
        bouts = None if others.lineup is None else (lineup.rival, opponents.points(outcome))
        points = scoring.against_all(outcome.place, outcome.valid)  # While rivals' seats count.
        own = seen.seated.reshape(outcome.valid.shape) & ~lineup.frozen(spec.players)
        outcome = outcome._replace(valid=outcome.valid & own)
        decision = decision._replace(log_probs={}, memory=None)  # Large, and not learned from.
        played = Transition(
            seen, games.memory, decision, teacher, outcome, points, age * done, bouts
        )
        return after, played

    split = partial(jax.random.split, num=(algo.rollout + 1, 3))
    keys = jax.vmap(split, out_axes=2)(game_keys(key, count))
    level_keys = jax.vmap(partial(jax.random.split, num=algo.rollout), out_axes=1)(keys[0, 1])
    numbers = jnp.broadcast_to(game_numbers(count), level_keys.shape)
    inputs = keys[1:, 0], keys[1:, 1], keys[1:, 2], level_keys, numbers
    games, steps = scan_blocks(step, games, inputs, env.block())
    # Game numbers end below algo.games, so the next key is none of theirs.
    return Rollout(steps, games, keys[0, 0], jax.random.fold_in(key, algo.games), players.updates)


def mean(values: jax.Array, mask: jax.Array) -> jax.Array:
    """Over the masked entries of all devices."""
    total, count = jax.lax.psum((jnp.where(mask, values, 0).sum(), mask.sum()), AXIS)
    return total / jnp.maximum(count, 1)


def results(outcome: Outcome, points: jax.Array, lesson: StageSpec) -> jax.Array:
    """float32 [T, on-stage games of all devices]: the first seat's points where it ended, or -1.

    A game that is cut off is lost.
    """
    terminated = outcome.terminated[..., 0]
    ended = outcome.valid[..., 0] & (terminated | outcome.truncated)
    own = jnp.where(ended, terminated * points[..., 0], -1)
    every = jax.lax.all_gather(own, AXIS, axis=1, tiled=True)
    return every[:, : every.shape[1] - lesson.rehearsing]


def summarise(spec: Spec, steps: Transition) -> dict[str, jax.Array]:
    """What was played, for the metrics."""
    outcome, decision = steps.outcome, steps.decision
    finished = outcome.done & ~outcome.fault
    counts = {"games": finished, **outcome.stats}
    metrics = jax.lax.psum({name: count.sum() for name, count in counts.items()}, AXIS)
    metrics["game_length"] = mean(steps.length, finished)
    for column, name in enumerate(spec.rewards):
        # Self-play rewards cancel between seats, so their size says more than their mean.
        metrics[f"reward/{name}"] = mean(outcome.reward[..., column], outcome.valid)
        metrics[f"reward_size/{name}"] = mean(abs(outcome.reward[..., column]), outcome.valid)
    learning = to_slots(outcome.valid, steps.observation)
    columns = split_action(spec.heads, steps.observation, decision.action)
    for head in spec.heads:
        used = learning & decision.used[head.name]
        if head.kind == "subset":
            metrics[f"action/{head.name}/size"] = mean((columns[head.name] > 0).sum(-2), used)
            continue
        # A head with many options reports only its first, which is the idle one.
        options = head.options if len(head.options) <= 8 else head.options[:1]
        for option, label in enumerate(options or ("none",)):
            metrics[f"action/{head.name}/{label}"] = mean(columns[head.name] == option, used)
    return metrics
