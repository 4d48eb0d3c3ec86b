"""The actors' program: play a batch of games for some steps. No device waits for another here."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.base import scoring
from rtsjax.env import Env, Observation, Outcome, Settings, Tree, training_settings
from rtsjax.nets.network import Network, PolicyOutput
from rtsjax.runtime.devices import AXIS, BATCH, REPLICATED, TIME_BATCH, game_keys, game_numbers
from rtsjax.runtime.ops import in_rows, scan_blocks, tree_where
from rtsjax.runtime.overlap import scan_groups

from . import opponents
from .config import Algo
from .opponents import SELF, Matchup, OpponentPool


class StageSpec(NamedTuple):
    """What a stage of a curriculum asks of the games."""

    rehearsing: int = 0  # The last so many games of the batch play earlier stages' levels.
    own_levels: int = 0  # The first so many levels of the pool are this stage's.


class FrozenNetworks(NamedTuple):
    """The networks that run beside the learner's, and do not learn."""

    teacher: Network | None = None
    opponents: tuple[Network, ...] = ()  # One for each `OpponentPool`.
    bots: bool = False  # A matchup may name the env's bots.
    opponent: int = SELF  # The id of one opponent for all games, unless a league chooses.


class RolloutSetup(NamedTuple):
    """What is compiled into the actors' program."""

    env: Env
    network: Network
    algo: Algo
    stage: StageSpec
    frozen: FrozenNetworks


class ActorParams(NamedTuple):
    """The learner's weights that a rollout is played with."""

    params: Tree
    last_best: Tree  # The weights that last beat their predecessor in an evaluation.
    updates: jax.Array  # int32: how many went into `params`


class FrozenParams(NamedTuple):
    """The weights of the `FrozenNetworks`. The host may change them at any update."""

    teacher: Tree = None  # With None, the last-best policy teaches.
    pools: tuple[OpponentPool, ...] = ()
    matchup: Matchup | None = None  # A league's choice for each next game, on all devices.


class ActorState(NamedTuple):
    """The games in progress: the carry of `unroll`. Every leaf leads with B."""

    state: Tree  # The env's state.
    observation: Observation  # With its float features in `algo.precision`.
    age: jax.Array  # int32: the episode step
    lineup: Matchup  # The matchup of the game in progress. Checkpoints fix these names.
    memory: jax.Array | None  # The learner's recurrent state, before `observation`.
    teacher_memory: jax.Array | None  # The teacher's recurrent state.
    rival_memories: tuple[jax.Array | None, ...]  # The recurrent state of each opponent pool.
    returns: jax.Array  # float32 [P]: the game's rewards so far, or NaN if they were not stored


class StepInputs(NamedTuple):
    """What `unroll` scans over, [T, B]."""

    policy_keys: jax.Array
    opponent_keys: jax.Array
    env_keys: jax.Array
    level_keys: jax.Array
    numbers: jax.Array  # int32: each game's place in the batch of all devices


class Acted(NamedTuple):
    """What the networks make of one observation."""

    action: jax.Array  # Of every seat, the opponents' included.
    actor_out: PolicyOutput
    teacher_out: PolicyOutput | None
    opponent_memories: tuple[jax.Array | None, ...]


class Transition(NamedTuple):
    observation: Observation
    memory: jax.Array | None  # The learner's recurrent state, before `observation`.
    actor_out: PolicyOutput  # The action, its log-probability and the values.
    teacher_out: PolicyOutput | None  # The teacher's output for the same action.
    outcome: Outcome  # Rewards and endings. An opponent's seats are not `valid`.
    score: jax.Array  # float32 [B, P]: 1, a half or 0, for a seat that is `terminated`
    length: jax.Array  # int32 [B]: the game's length if it just ended, or 0
    returns: jax.Array  # float32 [B, P]: the game's rewards so far, this step's included
    # In a league, [B]: the opponent's id, and the first seat's score if it just ended, or -1.
    match_results: tuple[jax.Array, jax.Array] | None = None


class Rollout(NamedTuple):
    transitions: Transition  # [T, B, ...]
    games: ActorState  # After the last step.
    shuffle_keys: jax.Array  # [B]: for the learner's minibatches
    key: jax.Array  # For the next rollout.
    updates: jax.Array  # int32: how many went into the weights that played it


LAYOUT = Rollout(TIME_BATCH, BATCH, BATCH, REPLICATED, REPLICATED)  # type: ignore[arg-type]

UNTAUGHT: dict = dict.fromkeys(
    ("memory", "component_values", "ownership")
)  # Of a teacher's output.


def reset(setup: RolloutSetup, key: jax.Array, levels: Tree, matchup: Matchup | None) -> ActorState:
    """New games for this device. Their keys fold in numbers that no game and no rollout has."""
    count = setup.algo.games // jax.lax.axis_size(AXIS)
    env_keys = game_keys(jax.random.fold_in(key, setup.algo.games + 1), count)
    level_keys = game_keys(jax.random.fold_in(key, setup.algo.games + 2), count)
    numbers = game_numbers(count)
    matchup = _next_matchup(setup, matchup, numbers)
    settings = _settings(setup, matchup, levels, level_keys, numbers)
    state, view = setup.env.reset(env_keys, settings)
    view = _cast(view, setup.algo.precision)
    networks = setup.network, setup.frozen.teacher, *setup.frozen.opponents
    own, teacher, *others = (each.blank_memory(view) if each else None for each in networks)
    age, returns = jnp.zeros(count, jnp.int32), jnp.zeros((count, setup.env.spec.players), "f")
    return ActorState(state, view, age, matchup, own, teacher, (*others,), returns)


def unroll(
    setup: RolloutSetup,
    actor: ActorParams,
    key: jax.Array,
    games: ActorState,
    levels: Tree,
    frozen: FrozenParams,
) -> Rollout:
    """`algo.rollout` steps of this device's games. New games start from `levels`."""
    algo = setup.algo
    pools = frozen.pools
    if algo.last_best.opponent_share:
        pools = (OpponentPool(jnp.zeros(1, jnp.int32), (actor.last_best,)),)
    networks = setup.frozen.opponents
    pools = tuple(pool.stacked(network) for pool, network in zip(pools, networks, strict=True))
    params = setup.network.ready(actor.params)  # LoRA is merged and dtypes are cast once.
    teacher = actor.last_best if frozen.teacher is None else frozen.teacher
    teacher = setup.frozen.teacher and setup.frozen.teacher.ready(teacher)
    act = partial(_act, setup, params, frozen._replace(teacher=teacher, pools=pools))
    advance = partial(_advance, setup, frozen.matchup, levels)

    def step(games: ActorState, inputs: StepInputs) -> tuple[ActorState, Transition]:
        return advance(games, inputs, act(games, inputs))

    count = len(games.age)
    split = partial(jax.random.split, num=(algo.rollout + 1, 3))
    keys = jax.vmap(split, out_axes=2)(game_keys(key, count))  # [1 + T, 3, B]; row 0 is no step.
    level_keys = jax.vmap(partial(jax.random.split, num=algo.rollout), out_axes=1)(keys[0, 1])
    numbers = jnp.broadcast_to(game_numbers(count), level_keys.shape)
    inputs = StepInputs(keys[1:, 0], keys[1:, 1], keys[1:, 2], level_keys, numbers)
    if (groups := setup.env.overlapping_groups(count)) > 1:
        games, transitions = scan_groups(act, advance, games, inputs, groups=groups)
    else:
        games, transitions = scan_blocks(step, games, inputs, setup.env.block())
    shuffle_keys = keys[0, 0]
    next_key = jax.random.fold_in(key, algo.games)  # No game has this number.
    return Rollout(transitions, games, shuffle_keys, next_key, actor.updates)


def _act(
    setup: RolloutSetup, params: Tree, frozen: FrozenParams, games: ActorState, inputs: StepInputs
) -> Acted:
    """The learner acts for every seat, and opponents overrule it in theirs."""
    view = games.observation
    actor_out = setup.network.act(params, view, inputs.policy_keys, memory=games.memory)
    teacher_out = None
    if teacher := setup.frozen.teacher:
        teacher_out = teacher.score(frozen.teacher, view, actor_out.action, games.teacher_memory)
    action, opponent_memories = opponents.act(
        networks=setup.frozen.opponents,
        pools=frozen.pools,
        matchup=games.lineup,
        rivals=setup.env.spec.rivals,
        view=view,
        keys=inputs.opponent_keys,
        memories=games.rival_memories,
        action=actor_out.action,
    )
    return Acted(action, actor_out, teacher_out, opponent_memories)


def _advance(
    setup: RolloutSetup,
    chosen: Matchup | None,
    levels: Tree,
    games: ActorState,
    inputs: StepInputs,
    acted: Acted,
) -> tuple[ActorState, Transition]:
    """The env steps. A league has `chosen` the matchups of the next games."""
    view, matchup, spec = games.observation, games.lineup, setup.env.spec
    action, actor_out, teacher_out, opponent_memories = acted
    settings = _settings(setup, matchup, levels, inputs.level_keys, inputs.numbers)
    state, next_view, outcome = setup.env.step(games.state, action, inputs.env_keys, settings)

    next_view = jax.tree.map(in_rows, _cast(next_view, setup.algo.precision))  # Row-major layout.
    episode_step = games.age + outcome.valid.any(axis=1)
    returns = games.returns + jnp.where(outcome.valid, outcome.reward.sum(axis=-1), 0)
    next_matchup = _next_matchup(setup, chosen, inputs.numbers)
    next_games = ActorState(
        state=state,
        observation=next_view,
        age=episode_step * ~outcome.done,
        lineup=tree_where(outcome.done, next_matchup, matchup),
        memory=actor_out.memory,
        teacher_memory=teacher_out.memory if teacher_out else None,
        rival_memories=opponent_memories,
        returns=jnp.where(outcome.done[:, None], 0, returns),
    )
    match_results = chosen and (matchup.rival, _match_score(outcome, spec.teams))
    # Before `valid` drops the opponents. With no way to win, every ending counts as a draw.
    score = scoring.against_all(outcome.place, outcome.valid, spec.teams)
    score = score if spec.winners else jnp.full_like(score, 0.5)
    learns = view.seated.reshape(outcome.valid.shape) & ~matchup.frozen(spec.rivals)
    return next_games, Transition(
        observation=view,
        memory=games.memory,
        actor_out=actor_out._replace(log_probs={}, memory=None),  # Large, and not learned from.
        teacher_out=teacher_out and teacher_out._replace(**UNTAUGHT),
        outcome=outcome._replace(valid=outcome.valid & learns),
        score=score,
        length=episode_step * outcome.done,
        returns=returns,
        match_results=match_results,
    )


def _next_matchup(setup: RolloutSetup, chosen: Matchup | None, numbers: jax.Array) -> Matchup:
    """For the next games in those places: what a league has `chosen`, or else the config's."""
    if chosen is not None:
        return jax.tree.map(lambda leaf: leaf[numbers], chosen)
    against_last_best = round(setup.algo.last_best.opponent_share * setup.algo.games)
    opponent = jnp.where(numbers < against_last_best, 0, setup.frozen.opponent)  # 0 is last-best.
    zeros = jnp.zeros_like(numbers)
    return Matchup(opponent.astype(jnp.int32), players=zeros, goal=zeros - 1, rival_goal=zeros - 1)


def _settings(
    setup: RolloutSetup, matchup: Matchup, levels: Tree, keys: jax.Array, numbers: jax.Array
) -> Settings:
    """For some games, given a key for each and their places in the whole batch."""
    settings = training_settings(levels, len(keys))
    settings = matchup.apply(settings, setup.env.spec.rivals, setup.frozen.bots)
    in_curriculum = setup.stage.own_levels > 0
    settings = settings._replace(scored=(matchup.rival != SELF) | in_curriculum)
    if setup.stage.rehearsing:
        on_stage = numbers < setup.algo.games - setup.stage.rehearsing
        low = jnp.where(on_stage, 0, setup.stage.own_levels)
        high = jnp.where(on_stage, setup.stage.own_levels, len(jax.tree.leaves(levels)[0]))
        draw = jax.vmap(lambda key, low, high: jax.random.randint(key, (), low, high, jnp.int32))
        settings = settings._replace(level=draw(keys, low, high))
    return settings


def _match_score(outcome: Outcome, teams: tuple[int, ...]) -> jax.Array:
    ended = outcome.valid[:, 0] & (outcome.terminated[:, 0] | outcome.truncated)
    return jnp.where(ended, scoring.against_seats(outcome.place, outcome.valid, teams)[:, 0], -1)


def _cast(view: Observation, precision: str) -> Observation:
    """With its float features in the dtype that the networks compute in."""
    return jax.tree.map(lambda x: x.astype(precision) if x.dtype == jnp.float32 else x, view)
