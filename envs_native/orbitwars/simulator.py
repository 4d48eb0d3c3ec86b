"""Orbit Wars behind the env contract: actions in, rewards and resets out."""

import copy
import math
from dataclasses import dataclass, field
from functools import cached_property, partial
from types import MappingProxyType
from typing import Annotated, Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.base import scoring
from rtsjax.base.errors import UserError, check
from rtsjax.base.fields import Fraction, Positive, Range
from rtsjax.env import Env, Head, Observation, Occupancy, Outcome, Settings, Spec, Tree, unwrapped
from rtsjax.runtime import ops

from . import aim, extras, features, flight, lookahead, maps, rules, scales
from .aim import Blocked, Launches
from .bots import BOTS
from .constants import BODIES, SEATS
from .rules import LIMITS, Board, FleetOrders, Fleets, Rules


class OrbitState(NamedTuple):
    board: Board
    hidden: Any  # What only the rules may read: here, the `maps.Comets` to come.
    level: jax.Array  # int32: the map's place in the pool
    play_out: jax.Array  # bool: this game is never cut short
    lead: jax.Array  # int32: turns for which it has looked decided
    done: jax.Array  # bool: the game has ended, so the next step starts a new one
    orders: FleetOrders  # The last turn's launches, for replays.
    blocked: Blocked  # Those that were called off in it.


class ResetChoice(NamedTuple):
    """What is drawn for each new game: see `Settings`."""

    level: jax.Array
    players: jax.Array
    play_out: jax.Array


def no_orders(games: int) -> FleetOrders:
    none = jnp.zeros((games, 1, BODIES), jnp.int32)
    return FleetOrders(none, none.astype(float), none)


def none_blocked(games: int) -> Blocked:
    none = jnp.zeros((games, BODIES), jnp.int32)
    return Blocked(none, none)


def count_blocked(boards: Board, blocked: Blocked) -> jax.Array:
    """int32 [B, SEATS]: each player's launches from `boards` that were called off."""
    return jax.vmap(rules.by_seat)(blocked.ships > 0, boards.owner)


def initial_state(boards: Board, hidden: Any, setup: ResetChoice) -> OrbitState:
    zeros = jnp.zeros_like(setup.level)
    level, _, play_out = setup
    return OrbitState(
        boards,
        hidden,
        level,
        play_out,
        lead=zeros,
        done=zeros > 0,
        orders=no_orders(len(zeros)),
        blocked=none_blocked(len(zeros)),
    )


@dataclass
class OrbitRewards:
    """The weight of each part of the reward."""

    win: float = 1.0  # Weight of the result: +1 for a win, 0 for a draw and -1 for a loss.
    production: float = 2.0  # Weight of the change in the player's share of all production.
    ships: float = 0.5  # Weight of the change in the player's share of all ships.


@dataclass
class Cut:
    """Early termination of training games that are decided."""

    # A player with more than this share of both ships and production leads. 1 never cuts a game.
    share: Annotated[float, Range(0.5, 1)] = 0.75
    turns: Positive = 3  # Turns in a row with such a leader, after which the game is cut.
    play_out: Fraction = 0.03  # Share of the games that are never cut, to teach finishing.
    surrender: bool = True  # The leader of a cut game wins. If false, the game is truncated.


@dataclass(eq=False)
class OrbitWarsSimulator(extras.Extras, Env):
    """All of `env.OrbitWars` but its tools. The fields are the keys of the `env` config."""

    state_version = 3
    former_settings = MappingProxyType[str, Any]({"foresight": False, "truncate_after": None})
    _botless = False

    # Length of a game: Kaggle's `episodeSteps`.
    episode_steps: Annotated[int, LIMITS["episode_steps"]] = Rules.episode_steps
    # Distance that the largest fleets fly in a turn: Kaggle's `shipSpeed`.
    ship_speed: Annotated[float, LIMITS["ship_speed"]] = Rules.ship_speed
    # Distance that a comet moves in a turn: Kaggle's `cometSpeed`.
    comet_speed: Annotated[float, LIMITS["comet_speed"]] = Rules.comet_speed
    # Fleets in flight per game. Past it, a launch's ships stay home and `fleet_overflow` counts it.
    fleet_capacity: Annotated[int, Range(1, 65_536)] = 512
    four_player_share: Fraction = 0.25  # Share of the games with four players. The rest have two.
    # How many of its quickest routes a planet chooses among.
    targets: Annotated[int, Range(1, BODIES - 1)] = 12
    # Options of the size head, as shares of the garrison. `[1]` always sends it all.
    shares: list[Annotated[float, Range(0.01, 1)]] = field(
        default_factory=lambda: [1.0, 0.75, 0.5, 0.25]
    )
    # Also show the network the forecast's timeline, and a map of each player's influence.
    foresight: bool = True
    # Unless 0, planets choose one of so many raw angles, in place of a target that is aimed at.
    angle_bins: Annotated[int, Range(0, 360)] = 0
    # The weight of each part of the reward.
    rewards: OrbitRewards = field(default_factory=OrbitRewards)
    cut: Cut = field(default_factory=Cut)  # Early termination of training games that are decided.
    # After so many turns for each player left, self-play is truncated at random, on average as many
    # turns later. A run then sees more maps. `cut.play_out` spares some games, and None all.
    truncate_after: Positive | None = 25

    def __post_init__(self) -> None:
        check("the length of env.shares", len(self.shares), 1, 100)
        self.rules = Rules(self.episode_steps, self.ship_speed, self.comet_speed)

    @cached_property
    def spec(self) -> Spec:  # type: ignore[override]
        usual = [*features.names(self.foresight), ("win", "production", "ships")]
        entity_features, seat_features, pair_features, rewards = extras.names(
            self, self.targets, usual
        )
        hints = tuple(features.HINTS.get(name, 0.0) for name in pair_features)
        heads = [Head("target", "pointer", prior=(4.0,), hints=hints)]
        if self.angle_bins:
            degrees = (f"{360 * k / self.angle_bins:g}" for k in range(self.angle_bins))
            prior = (2 + math.log(self.angle_bins),)
            heads = [Head("angle", "choice", ("hold", *degrees), prior=prior)]
        if len(self.shares) > 1:
            sizes = tuple(f"{share:g}" for share in self.shares)
            heads.append(Head("size", "choice", sizes, prior=(3.0,), follows=heads[0].name))
        return Spec(
            game="orbitwars",
            version=features.VERSION,
            players=SEATS,
            views=1,
            entity_features=entity_features,
            seat_features=seat_features,
            pair_features=pair_features,
            heads=tuple(heads),
            rewards=rewards,
            bots=tuple(BOTS),
            player_counts=(2, 4),
        )

    def level(self, seed: int) -> maps.PlanetMap:
        level = maps.generate(seed, self.comet_speed)
        assert not level.radius[maps.MOST_PLANETS :].any(), "`occupancy` promises no more."
        return level

    def reset(self, keys: jax.Array, settings: Settings) -> tuple[OrbitState, Observation]:
        state = self._new_games(keys, settings, jnp.full(len(keys), -1, jnp.int32))
        return state, self.observe(state.board)

    def step(
        self, state: OrbitState, action: jax.Array, keys: jax.Array, settings: Settings
    ) -> tuple[OrbitState, Observation, Outcome]:
        state, outcome = self._play(state, action, keys, settings)
        return state, self.observe(state.board), outcome

    @jax.named_scope("rules")
    def _play(
        self, state: OrbitState, action: jax.Array, keys: jax.Array, settings: Settings
    ) -> tuple[OrbitState, Outcome]:
        (orders, blocked, flights), keys = self._all_orders(state.board, action, keys, settings)
        if (further := settings.moves) is not None:  # Agent files' launches, in further rounds.
            orders = jax.tree.map(lambda *parts: jnp.concatenate(parts, axis=1), orders, further)
        all_land = self._botless and flights is not None
        board, events = rules.step(
            self.rules, state.board, state.hidden, orders, flights=flights, all_land=all_land
        )
        stats = events.stats() | {"blocked_launches": count_blocked(state.board, blocked)}
        after, outcome = self.score_turn(state, board, stats, self._stops(state, keys, settings))
        launched = orders._replace(ships=(events.row >= 0) * orders.ships)
        launched = jax.tree.map(lambda rounds: rounds[:, :1], launched)
        after = after._replace(orders=launched, blocked=blocked)

        restart = partial(self._restart, settings.levels)
        per_game = settings._replace(levels=None, moves=None)
        return ops.replace_where(state.done, after, restart, keys, per_game, state.level), outcome

    def _restart(
        self, levels: maps.PlanetMap, keys: jax.Array, settings: Settings, previous: jax.Array
    ) -> OrbitState:
        """New games, with None in what need not be written."""
        fresh = self._new_games(keys, settings._replace(levels=levels), previous)
        unchanged: Any = dict.fromkeys(Fleets._fields)
        fleets = Fleets(**unchanged)._replace(until=fresh.board.fleets.until)  # Rows are now free.
        return fresh._replace(board=fresh.board._replace(fleets=fleets))

    def known(self, state: OrbitState) -> Board:
        return state.board

    def imagine(self, boards: Board, action: jax.Array) -> tuple[Board, Observation, Outcome]:
        """No comet appears, and a fleet whose end is still unknown never lands."""
        orders, _, flights = self.orders(boards, action)
        after = rules.imagine(self.rules, boards, orders, flights)
        return after, self.observe(after), self.score_whole_game(boards, after)

    def without_bots(self) -> Self:
        """Only a bot's fleet can miss, where planets choose targets."""
        env = copy.copy(self)
        env._botless = True
        return env

    def migrate(self, state: Tree, version: int) -> Tree:
        """Version 1 kept the fleets' columns in two matrices. `blocked` came with version 3."""
        if version == 1:
            fleets = state["board"]["fleets"]
            course, cargo = (np.moveaxis(fleets.pop(name), -1, 0) for name in ("course", "cargo"))
            fleets["course"] = dict(zip(flight.Trajectory._fields, course, strict=True))
            fleets.update(zip(("owner", "ships", "born"), cargo, strict=True))
        none = np.zeros_like(state["board"]["ships"])
        return state | {"blocked": dict.fromkeys(Blocked._fields, none)}

    def table_sizes(self) -> dict[int, float]:
        return {2: 1 - self.four_player_share, 4: self.four_player_share}

    def block(self) -> int | None:
        return 32

    def occupancy(self) -> Occupancy:
        # A subclass that overrides one of these may show more bodies than our maps have.
        cls = type(self)
        own = cls.level is OrbitWarsSimulator.level and cls.observe is OrbitWarsSimulator.observe
        return Occupancy(entities=0.62, slots=0.47, most=maps.MOST_PLANETS + 4 if own else None)

    def moves(self, state: OrbitState) -> Launches:
        return Launches(state.orders, state.blocked)

    def translate(self, before: OrbitState, after: OrbitState) -> jax.Array:
        """A launch's target is the body that it reaches, and its size is the nearest share."""
        boards = before.board
        angle, ships = after.orders.angle[:, 0], after.orders.ships[:, 0]
        if self.angle_bins:
            bins = jnp.round(angle * (self.angle_bins / (2 * jnp.pi))).astype(jnp.int32)
            choice = 1 + bins % self.angle_bins
        else:
            end = aim.follow(self.rules, boards, angle=angle, ships=ships).end
            choice = jnp.where(end < BODIES, 1 + end, -1)
        sent = jnp.ceil(boards.ships[..., None] * jnp.array(self.shares))
        columns = [choice, abs(sent - ships[..., None]).argmin(axis=-1)][: len(self.spec.heads)]
        return (jnp.stack(columns, axis=-1) * (ships > 0)[..., None]).astype(jnp.int32)[:, None]

    @jax.named_scope("features")
    def observe(self, boards: Board) -> Observation:
        analysis = lookahead.analyse(self.rules, boards, self.targets, foresight=self.foresight)
        observation = features.observe(self.rules, boards, analysis)
        observation = extras.with_features(self, observation, boards, analysis.routes)
        if self.angle_bins:
            observation = observation._replace(acts=aim.sources(boards))
        else:
            mask = jnp.pad(analysis.routes.clear, ((0, 0), (1, 0), (0, 0)), constant_values=True)
            observation = observation._replace(masks={"target": mask})
        return jax.tree.map(lambda leaf: leaf[:, None], observation)

    def orders(self, boards: Board, action: jax.Array) -> Launches:
        """The launches that an action stands for."""
        choice = action[:, 0, :, 0] - 1
        size = action[:, 0, :, -1] if len(self.shares) > 1 else 0
        ships = jnp.ceil(boards.ships * jnp.array(self.shares)[size]).astype(jnp.int32)
        ships *= (choice >= 0) & (boards.owner >= 0)
        if not self.angle_bins:
            return aim.launch(self.rules, boards, target=jnp.maximum(choice, 0), ships=ships)
        angle = choice.astype(float) * (2 * jnp.pi / self.angle_bins)
        orders = FleetOrders(boards.owner[:, None], angle[:, None], ships[:, None])
        return Launches(orders, none_blocked(len(ships)))

    def _all_orders(
        self, boards: Board, action: jax.Array, keys: jax.Array, settings: Settings
    ) -> tuple[Launches, jax.Array]:
        """`orders`, with the bots' in their seats. Also returns the keys that are left."""
        if (bots := settings.bots) is None:
            return self.orders(boards, action), keys
        driver = jnp.take_along_axis(bots, jnp.maximum(boards.owner, 0), axis=1)
        orders, blocked, _ = self.orders(boards, action * (driver < 0)[:, None, :, None])
        keys, bot_keys = jax.vmap(jax.random.split, out_axes=1)(keys)
        angle, ships = orders.angle[:, 0], orders.ships[:, 0]
        for index, bot in enumerate(BOTS.values()):
            moves = jax.lax.cond(
                (bots == index).any(),
                partial(bot, self.rules, boards, bot_keys),
                partial(tuple, (angle, ships)),
            )
            angle, ships = jax.tree.map(partial(jnp.where, driver == index), moves, (angle, ships))
        orders = orders._replace(angle=angle[:, None], ships=ships[:, None])
        return Launches(orders, blocked), keys

    def _draw_setup(self, keys: jax.Array, settings: Settings, previous: jax.Array) -> ResetChoice:
        """Each slot's next game, on another level than its `previous` one."""
        pool = len(jax.tree.leaves(settings.levels)[0])
        draws = jax.vmap(lambda key: jax.random.uniform(key, (3,), jnp.float32), out_axes=1)(keys)
        other = (previous + 1 + (draws[0] * (pool - (previous >= 0))).astype(jnp.int32)) % pool
        mixed = jnp.where(draws[1] < self.four_player_share, 4, 2)
        return ResetChoice(
            jnp.where(settings.level >= 0, settings.level, other),
            jnp.where(settings.players > 0, settings.players, mixed),
            jnp.where(settings.play_out < 0, draws[2] < self.cut.play_out, settings.play_out > 0),
        )

    def _new_games(self, keys: jax.Array, settings: Settings, previous: jax.Array) -> OrbitState:
        setup = self._draw_setup(keys, settings, previous)
        chosen = jax.tree.map(lambda leaf: jnp.asarray(leaf)[setup.level], settings.levels)
        boards = jax.vmap(rules.start, (0, 0, None))(chosen, setup.players, self.fleet_capacity)
        return initial_state(boards, chosen.comets, setup)

    def _stops(self, state: OrbitState, keys: jax.Array, settings: Settings) -> jax.Array:
        """bool [B]: the games that `truncate_after` stops in this turn."""
        if self.truncate_after is None:
            return jnp.zeros(len(keys), bool)
        draws = jax.vmap(partial(jax.random.uniform, dtype=jnp.float32))(keys)
        turns = self.truncate_after * jax.vmap(rules.alive)(state.board).sum(axis=1)
        stops = (state.board.step >= turns) & (draws * turns < 1) & (settings.play_out < 0)
        return stops if settings.scored is None else stops & ~settings.scored

    def score_turn(
        self, before: OrbitState, boards: Board, stats: dict, stops: jax.Array
    ) -> tuple[OrbitState, Outcome]:
        """The rewards and endings of the turn that led to `boards`."""
        over = jax.vmap(partial(rules.over, self.rules))(boards)
        place = jax.vmap(rules.places)(boards)
        return jax.vmap(self._score_game)(before, boards, over, place, stats, stops)

    def score_whole_game(self, before: Board, after: Board) -> Outcome:
        """`score_turn`, for games that are played to their end."""
        zero = jnp.zeros(len(before.step), jnp.int32)
        state = initial_state(before, None, ResetChoice(zero, zero, play_out=zero == 0))
        return self.score_turn(state, after, stats={}, stops=zero > 0)[1]

    def _score_game(
        self,
        before: OrbitState,
        board: Board,
        over: jax.Array,
        place: jax.Array,
        stats: dict[str, Any],
        stop: jax.Array,
    ) -> tuple[OrbitState, Outcome]:
        """One game's turn, given whether the rules ended it and how they rank its players."""
        running = ~before.done
        valid = running & rules.alive(before.board)
        shares = _shares(board)
        lead = jnp.where((shares > self.cut.share).all(axis=0).any(), before.lead + 1, 0)
        decided = lead >= self.cut.turns
        cut = (decided | stop) & ~before.play_out & ~over
        ended = over | (cut & decided & self.cut.surrender)
        terminated = valid & (ended | ~rules.alive(board))
        production, ships = shares - _shares(before.board)
        reward = [
            self.rewards.win * terminated * scoring.signed(scoring.against_all(place, valid)),
            self.rewards.production * production,
            self.rewards.ships * ships,
            *extras.rewards(self, before.board, board),
        ]
        stats = stats | {"games_cut_short": cut.astype(jnp.int32)}
        outcome = Outcome(
            reward=(valid[:, None] * jnp.stack(reward, axis=1)).astype(jnp.float32),
            valid=valid,
            terminated=terminated,
            place=place,
            truncated=running & cut & ~ended,
            done=running & (ended | cut),
            stats={name: running * count for name, count in stats.items()},
        )
        return before._replace(board=board, lead=lead, done=outcome.done), outcome


def bare(env: Env) -> OrbitWarsSimulator:
    """For what plays or shows single games on Kaggle's formats, where no wrapper has a say."""
    inner, wrappers = unwrapped(env)
    if wrappers:
        raise UserError(
            f"This cannot be done through the wrapper {type(wrappers[0]).__name__}. To change "
            "Orbit Wars for it too, use a subclass: see docs/customising.md."
        )
    assert isinstance(inner, OrbitWarsSimulator)
    return inner


def _shares(board: Board) -> jax.Array:
    """[2, SEATS]: each player's share of the players' production, and of their ships."""
    production = rules.by_seat(board.production, board.owner)
    return scales.share(jnp.stack([production, rules.scores(board)]))
