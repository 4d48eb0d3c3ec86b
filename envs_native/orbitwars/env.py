"""Orbit Wars behind the env contract: actions in, rewards and resets out."""

import copy
import math
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.base import scoring
from rtsjax.base.errors import check
from rtsjax.env import Env, Head, Observation, Occupancy, Outcome, Settings, Spec, Tree
from rtsjax.runtime import ops

from . import aim, features, flight, maps, rules
from .aim import Launches
from .bots import BOTS
from .constants import BODIES, SEATS, SETTINGS
from .rules import Board, Fleets, Orders, Rules

# Most random launches waste ships, so a policy that starts from those learns never to launch.
HINTS = {"falls_short": -3.0, "own_at_last": -1.0, "gain_rate": 1.5, "turns": -1.0}
SETS_THE_BODIES = "level", "observe"  # A subclass that overrides one may show more than our maps.


class State(NamedTuple):
    board: Board
    hidden: Any  # What only the rules may read: here, the `maps.Comets` to come.
    level: jax.Array  # int32: the map's place in the pool
    play_out: jax.Array  # bool: this game is never cut short
    lead: jax.Array  # int32: turns for which it has looked decided
    done: jax.Array  # bool
    orders: Orders  # The last turn's launches, for replays.


class Draw(NamedTuple):
    level: jax.Array
    players: jax.Array
    play_out: jax.Array


def no_orders(games: int) -> Orders:
    none = jnp.zeros((games, 1, BODIES), jnp.int32)
    return Orders(none, none.astype(float), none)


def opening(boards: Board, hidden: Any, draw: Draw) -> State:
    zeros = jnp.zeros_like(draw.level)
    return State(boards, hidden, draw.level, draw.play_out, zeros, zeros > 0, no_orders(len(zeros)))


@dataclass
class Rewards:
    win: float = 1.0  # Times +1 for a win, 0 for a draw and -1 for a loss.
    production: float = 2.0  # Times the change in the player's share of all players' production.
    ships: float = 0.5  # Times the change in its share of their ships.


@dataclass
class Cut:
    """When a training game counts as decided."""

    share: float = 0.75  # One player has more than this share of ships and of production,
    turns: int = 3  # for so many turns in a row. A share of 1 never cuts a game.
    play_out: float = 0.03  # This part of the games goes on anyway, to teach finishing.
    surrender: bool = True  # The leader wins. Otherwise the game is truncated, with no result.


@dataclass(eq=False)
class OrbitWars(Env):
    """The fields are the keys of the `env` config."""

    state_version = 2
    _botless = False

    episode_steps: int = Rules.episode_steps
    ship_speed: float = Rules.ship_speed
    comet_speed: float = Rules.comet_speed
    fleet_capacity: int = 512
    four_player_share: float = 0.25
    targets: int = 12  # How many of its quickest clear routes a planet chooses among.
    shares: list[float] = field(default_factory=lambda: [1.0, 0.75, 0.5, 0.25])
    angle_bins: int = 0  # If set, planets choose one of so many raw angles instead of a target.
    rewards: Rewards = field(default_factory=Rewards)
    cut: Cut = field(default_factory=Cut)

    def __post_init__(self) -> None:
        for key, (_, lowest, highest) in SETTINGS.items():
            check(f"env.{key}", getattr(self, key), lowest, highest)
        check("env.fleet_capacity", self.fleet_capacity, 1, 65_536)
        check("env.four_player_share", self.four_player_share, 0, 1)
        check("env.targets", self.targets, 1, BODIES - 1)
        check("env.angle_bins", self.angle_bins, 0, 360)
        check("the length of env.shares", len(self.shares), 1, 100)
        for share in self.shares:
            check("each of env.shares", share, 0.01, 1)
        check("env.cut.share", self.cut.share, 0.5, 1)
        check("env.cut.turns", self.cut.turns, 1)
        check("env.cut.play_out", self.cut.play_out, 0, 1)
        self.rules = Rules(self.episode_steps, self.ship_speed, self.comet_speed)

    @cached_property
    def spec(self) -> Spec:  # type: ignore[override]
        names = _feature_names()
        hints = tuple(HINTS.get(name, 0.0) for name in names[2])
        heads = [Head("target", "pointer", prior=(4.0,), hints=hints)]
        if self.angle_bins:
            degrees = (f"{360 * k / self.angle_bins:g}" for k in range(self.angle_bins))
            heads = [Head("angle", "choice", ("hold", *degrees), (2 + math.log(self.angle_bins),))]
        if len(self.shares) > 1:
            sizes = tuple(f"{share:g}" for share in self.shares)
            heads.append(Head("size", "choice", sizes, prior=(3.0,), follows=heads[0].name))
        return Spec(
            game="orbitwars",
            version=1,
            players=SEATS,
            views=1,
            entity_features=names[0],
            seat_features=names[1],
            pair_features=names[2],
            heads=tuple(heads),
            rewards=("win", "production", "ships"),
            bots=tuple(BOTS),
            player_counts=(2, 4),
        )

    def level(self, seed: int) -> maps.Map:
        level = maps.generate(seed, self.comet_speed)
        assert not level.radius[maps.MOST_PLANETS :].any(), "`occupancy` promises no more."
        return level

    def reset(self, keys: jax.Array, settings: Settings) -> tuple[State, Observation]:
        state = self._new_games(keys, settings, jnp.full(len(keys), -1, jnp.int32))
        return state, self.observe(state.board)

    def step(
        self, state: State, action: jax.Array, keys: jax.Array, settings: Settings
    ) -> tuple[State, Observation, Outcome]:
        with jax.named_scope("rules"):
            state, outcome = self._play(state, action, keys, settings)
        return state, self.observe(state.board), outcome

    def _play(
        self, state: State, action: jax.Array, keys: jax.Array, settings: Settings
    ) -> tuple[State, Outcome]:
        (orders, blocked, flights), keys = self._all_orders(state.board, action, keys, settings)
        all_land = self._botless and flights is not None
        board, events = rules.step(self.rules, state.board, state.hidden, orders, flights, all_land)
        stats = {
            "launches": (events.row >= 0).sum(axis=(1, 2), dtype=jnp.int32),
            "blocked_launches": blocked,
            "fleet_overflow": events.overflow,
            "captures": events.captures,
            "ships_lost_to_sun": events.lost_to_sun,
            "ships_lost_to_edge": events.lost_to_edge,
        }
        over, place = (
            jax.vmap(partial(rules.over, self.rules))(board),
            jax.vmap(rules.places)(board),
        )
        after, outcome = jax.vmap(self.judge)(state, board, over, place, stats)
        after = after._replace(orders=orders._replace(ships=(events.row >= 0) * orders.ships))

        restart = partial(self._restart, settings.levels)
        inputs = keys, settings._replace(levels=None), state.level
        return ops.replace_where(state.done, after, restart, *inputs), outcome

    def _restart(
        self, levels: maps.Map, keys: jax.Array, settings: Settings, previous: jax.Array
    ) -> State:
        """New games, with None in what need not be written."""
        fresh = self._new_games(keys, settings._replace(levels=levels), previous)
        unchanged: Any = dict.fromkeys(Fleets._fields)
        fleets = Fleets(**unchanged)._replace(until=fresh.board.fleets.until)  # Rows are now free.
        return fresh._replace(board=fresh.board._replace(fleets=fleets))

    def without_bots(self) -> "OrbitWars":
        """Only a bot's fleet can miss, where planets choose targets."""
        env = copy.copy(self)
        env._botless = True
        return env

    def migrate(self, state: Tree, version: int) -> Tree:
        """Version 1 kept the fleets' columns in two matrices."""
        fleets = state["board"]["fleets"]
        course, cargo = (np.moveaxis(fleets.pop(name), -1, 0) for name in ("course", "cargo"))
        fleets["course"] = dict(zip(flight.Course._fields, course, strict=True))
        fleets.update(zip(("owner", "ships", "born"), cargo, strict=True))
        return state

    def table_sizes(self) -> dict[int, float]:
        return {2: 1 - self.four_player_share, 4: self.four_player_share}

    def block(self) -> int | None:
        return 32

    def occupancy(self) -> Occupancy:
        own = all(getattr(type(self), name) is getattr(OrbitWars, name) for name in SETS_THE_BODIES)
        return Occupancy(entities=0.62, slots=0.47, most=maps.MOST_PLANETS + 4 if own else None)

    def moves(self, state: State) -> Orders:
        return state.orders

    def translate(self, before: State, after: State) -> jax.Array:
        """A launch's target is the body that it reaches, and its size is the nearest share."""
        boards, angle, ships = before.board, after.orders.angle[:, 0], after.orders.ships[:, 0]
        if self.angle_bins:
            bins = jnp.round(angle * (self.angle_bins / (2 * jnp.pi))).astype(jnp.int32)
            choice = 1 + bins % self.angle_bins
        else:
            end = aim.follow(self.rules, boards, angle, ships).end
            choice = jnp.where(end < BODIES, 1 + end, -1)
        sent = jnp.ceil(boards.ships[..., None] * jnp.array(self.shares))
        columns = [choice, abs(sent - ships[..., None]).argmin(axis=-1)][: len(self.spec.heads)]
        return (jnp.stack(columns, axis=-1) * (ships > 0)[..., None]).astype(jnp.int32)[:, None]

    def tools(self) -> Any:
        from . import tools  # Late, because they import this module.

        return tools

    @jax.named_scope("features")
    def observe(self, boards: Board) -> Observation:
        view = features.survey(self.rules, boards, self.targets)
        observation = features.observe(self.rules, boards, view)
        if self.angle_bins:
            observation = observation._replace(acts=aim.sources(boards))
        else:
            mask = jnp.pad(view.routes.clear, ((0, 0), (1, 0), (0, 0)), constant_values=True)
            observation = observation._replace(masks={"target": mask})
        return jax.tree.map(lambda leaf: leaf[:, None], observation)

    def orders(self, boards: Board, action: jax.Array) -> Launches:
        """Those that an action stands for."""
        choice = action[:, 0, :, 0] - 1
        size = action[:, 0, :, -1] if len(self.shares) > 1 else 0
        ships = jnp.ceil(boards.ships * jnp.array(self.shares)[size]).astype(jnp.int32)
        ships *= (choice >= 0) & (boards.owner >= 0)
        if not self.angle_bins:
            return aim.launch(self.rules, boards, jnp.maximum(choice, 0), ships)
        angle = choice.astype(float) * (2 * jnp.pi / self.angle_bins)
        orders = Orders(boards.owner[:, None], angle[:, None], ships[:, None])
        return Launches(orders, jnp.zeros_like(boards.step), None)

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
        return Launches(orders, blocked, None), keys

    def _draw(self, keys: jax.Array, settings: Settings, previous: jax.Array) -> Draw:
        """Each slot's next game, on another level than its `previous` one."""
        pool = len(jax.tree.leaves(settings.levels)[0])
        draws = jax.vmap(lambda key: jax.random.uniform(key, (3,), jnp.float32), out_axes=1)(keys)
        other = (previous + 1 + (draws[0] * (pool - (previous >= 0))).astype(jnp.int32)) % pool
        mixed = jnp.where(draws[1] < self.four_player_share, 4, 2)
        return Draw(
            jnp.where(settings.level >= 0, settings.level, other),
            jnp.where(settings.players > 0, settings.players, mixed),
            jnp.where(settings.play_out < 0, draws[2] < self.cut.play_out, settings.play_out > 0),
        )

    def _new_games(self, keys: jax.Array, settings: Settings, previous: jax.Array) -> State:
        draw = self._draw(keys, settings, previous)
        chosen = jax.tree.map(lambda leaf: jnp.asarray(leaf)[draw.level], settings.levels)
        boards = jax.vmap(rules.start, (0, 0, None))(chosen, draw.players, self.fleet_capacity)
        return opening(boards, chosen.comets, draw)

    def judge(
        self, before: State, board: Board, over: jax.Array, place: jax.Array, stats: dict[str, Any]
    ) -> tuple[State, Outcome]:
        """One game's turn, given whether the rules ended it and how they rank its players."""
        running = ~before.done
        valid = running & rules.alive(before.board)
        standing = _standing(board)
        lead = jnp.where((standing > self.cut.share).all(axis=0).any(), before.lead + 1, 0)
        cut = (lead >= self.cut.turns) & ~before.play_out & ~over
        ended = over | (cut & self.cut.surrender)
        terminated = valid & (ended | ~rules.alive(board))
        production, ships = standing - _standing(before.board)
        reward = [
            self.rewards.win * terminated * scoring.signed(scoring.against_all(place, valid)),
            self.rewards.production * production,
            self.rewards.ships * ships,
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


@cache
def _feature_names() -> list[tuple[str, ...]]:
    names: list[tuple[str, ...]] = []

    def trace(level: maps.Map) -> None:
        board = rules.start(level, jnp.int32(2), 1)
        names.extend(features.names(jax.tree.map(lambda leaf: leaf[None], board)))

    jax.eval_shape(trace, maps.generate(0, Rules.comet_speed))
    return names


def _standing(board: Board) -> jax.Array:
    """[2, SEATS]: each player's share of the players' production, and of their ships."""
    return features.share(
        jnp.stack([rules.by_seat(board.production, board.owner), rules.scores(board)])
    )
