"""A league's learners take turns at one compiled update, each with games of its own."""

import dataclasses
import json
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from rtsjax.arena.config import LEARNERS, START
from rtsjax.arena.league import BOT, League, Member
from rtsjax.base.errors import UserError, check, check_choice
from rtsjax.base.outputs import write_atomically
from rtsjax.env import Env, Tree
from rtsjax.learn.learner import TrainState
from rtsjax.learn.opponents import SELF, Matchup, OpponentPool, bot_code
from rtsjax.learn.rollout import FrozenNetworks, FrozenParams
from rtsjax.nets.network import Network
from rtsjax.nets.weights import by_name
from rtsjax.policy import Policy, load
from rtsjax.runtime import devices
from rtsjax.store import curves

from . import warm_start
from .config import Train
from .loop import Row
from .pace import Pace
from .trainer import Trainer

FORMAT_VERSION = 1  # Of league.json.


@dataclass
class Bookings:
    """The members, by number, whose weights a learner's banks must hold."""

    playing: list[int] = field(default_factory=list)  # In its games under way,
    recent: list[list[int]] = field(default_factory=list)  # and in rollouts that may be queued.

    @property
    def busy(self) -> set[int]:
        return {*self.playing, *(number for lineup in self.recent for number in lineup)}


@dataclass
class Turn:
    """An update's learner and opponents. They are drawn before the last one's results are in."""

    learner: int
    opponents: list[int]  # By number, for the next game in each place of the batch.


class LeagueTrainer(Trainer):
    """The loop's state is the first main's. Snapshots stay on disk until a game needs them."""

    def __init__(self, config: Train, env: Env, mesh: Mesh | None = None) -> None:
        rules, spec = config.league, env.spec
        if min(spec.player_counts) < 2:
            raise UserError(
                f"A league needs games of two seats or more, and this {spec.game} has one. "
                "Raise the env's number of seats."
            )
        check(f"With algo.lag={config.algo.lag}, league.loaded", rules.loaded, config.algo.lag + 2)
        bots = spec.opponents if rules.bots is None else rules.bots
        for bot in bots:
            check_choice("each of league.bots", bot, spec.bots)
        self._seeds = {f"seed_{number}": path for number, path in enumerate(rules.seeds)}
        self.league = League(rules, [*dict.fromkeys(bots)], [*self._seeds])
        self._bookings = [Bookings() for _ in self.league.learners]
        self._states: list[TrainState] = []
        self._turn: Turn | None = None  # The next.
        self._loaded: dict[int, Tree] = {}  # Snapshots and seeds on the devices, oldest first.
        self._read = lru_cache(4 * rules.loaded)(self._read_snapshot)
        super().__init__(config, env, mesh)
        self.paces = [Pace() for _ in self.league.learners]
        for goal in rules.goals.values():
            if goal not in self.goals:
                raise UserError(f"league.goals names {goal!r}. Add it to goals.only or goals.file.")

    def recruit(self) -> tuple[FrozenNetworks, FrozenParams]:
        """The first bank is for the learners' own architecture. Seeds may need further ones."""
        cast, others = super().recruit()
        self.borrowed[START] = self._policy(self.initial)
        own = self.network.clone(occupancy=None)  # A group has too few games to gain by packing.
        kinds = {_kind(own, self.initial): 0}
        self._blanks, self._bank_of = [self.initial], {}
        for name, path in self._seeds.items():
            seed = self.borrowed[name] = warm_start.load_frozen(self.config, name, path, self.spec)
            network = seed.network.clone(dtype=self.config.algo.precision)
            bank = kinds.setdefault(_kind(network, seed.stored), len(kinds))
            self._bank_of[name] = bank
            self._blanks += [seed.stored] * (bank == len(self._blanks))
        bots = any(member.role == BOT for member in self.league.members)
        cast = cast._replace(rivals=tuple(network for network, _ in kinds), bots=bots)
        lineup = Matchup(*np.zeros((len(Matchup._fields), self.config.algo.games), np.int32))
        return cast, others._replace(banks=self._banks([]), lineup=lineup)

    def upload(self) -> None:
        super().upload()
        self._blanks = devices.replicate(self.mesh, self._blanks)

    def first_state(self) -> TrainState:
        self._states = [self._enlist(learner, self.initial) for learner in self.league.learners]
        return self._states[0]

    def fill(self, state: TrainState) -> TrainState:
        for learner, own in zip(self.league.learners, self._states, strict=True):
            if not own.games:
                inputs = own, self.levels(0), self._opening(learner), learner.number
                self._states[learner.number] = self.learner.take_over(*inputs)
        return self._states[0]

    def update(self, state: TrainState, batch: int = 0) -> tuple[TrainState, Row]:
        league, self._states[0] = self.league, state
        turn = self._turn or self._draw(league.next_up(), self.progress.update)
        learner = self._learner = league.members[turn.learner]
        bookings, own = self._bookings[learner.number], learner.number
        self._seat(turn)
        self._states[own], row = super().update(self._states[own], own)
        bookings.playing = _banked(row.pop("rivals"))
        rival, points = row.pop("bout_rivals"), row.pop("bout_points")
        results = {
            member.number: points[(rival == self._code(member)) & (points >= 0)].tolist()
            for member in league.members
        }
        league.record(learner, results)
        return self._states[0], row

    def follow(self, state: TrainState) -> None:
        own = self._learner.number
        self._states[own] = state
        bookings = self._bookings[own]
        bookings.playing = sorted(bookings.busy)  # Any of them may be, until the metrics tell.
        self._turn = self._draw(self.league.next_up(self._learner), self.progress.update + 1)
        self._seat(self._turn)
        self.begin_next(self._states[self._turn.learner], self._turn.learner)

    def after_update(self, state: TrainState, row: Row) -> None:
        league, learner = self.league, self._learner
        won, lost = league.points[learner.number], league.points[:, learner.number]
        for member, points, games in zip(league.members, won, won + lost, strict=True):
            if games >= 1:
                row[f"payoff/{learner.name}/{member.name}"] = float(points / games)
        ratings = zip(league.learners, league.elo().tolist(), strict=False)
        row |= {f"elo/{member.name}": rating for member, rating in ratings}
        if self.fraction >= 1:  # Before a reset can take a learner's last weights away.
            for member in league.learners[1:]:
                self._keep(member.name, member)
        if league.ripe(learner):
            self._take_snapshot(learner)
        row |= {"league/learner": learner.number, "league/members": len(league.members)}
        super().after_update(state, row)

    def checkpoint_items(self, state: TrainState) -> tuple[dict[str, Tree], dict[str, Any]]:
        items, meta = super().checkpoint_items(state)
        meta["league"] = self.league.stored() | {"elo": self.league.elo().tolist()}
        meta["bookings"] = [dataclasses.asdict(each) for each in self._bookings]
        meta["turn"] = self._turn and dataclasses.asdict(self._turn)
        for number, other in enumerate(self._states[1:], start=1):
            items[f"learner_{number}"] = other._replace(games=None)  # type: ignore[arg-type]
            items[f"games_{number}"] = other.games
        return items, meta

    def restore_targets(self, meta: dict[str, Any]) -> dict[str, Tree]:
        self.league.restore(meta["league"])
        self._bookings = [Bookings(**each) for each in meta["bookings"]]
        self._turn = Turn(**meta["turn"]) if meta.get("turn") else None
        items = super().restore_targets(meta)
        for number in range(1, len(self._bookings)):
            items[f"learner_{number}"] = None
            if "games" in items:
                items[f"games_{number}"] = None
        return items

    def resume(self, items: dict[str, Tree]) -> TrainState:
        self._states = [super().resume(items)]
        for number in range(1, len(self._bookings)):
            stored, games = items[f"learner_{number}"], items.get(f"games_{number}")
            self._states.append(self._revive(stored, games, self.state_shapes()))
        return self._states[0]

    def status(self, row: Row) -> list[str]:
        elo = row[f"elo/{self.league.members[0].name}"]
        return [f"{row['league/members']} members", f"Elo {elo:+.0f}", *super().status(row)]

    def report(self) -> None:
        super().report()
        league = self.league
        games, names = league.points + league.points.T, [member.name for member in league.members]
        rates = np.where(games >= 1, league.points / np.maximum(games, 1), np.nan)
        members = zip(league.members, league.elo().tolist(), strict=True)
        table = {
            "format_version": FORMAT_VERSION,
            "members": [dataclasses.asdict(member) | {"elo": elo} for member, elo in members],
            "win_rates": np.where(np.isnan(rates), None, rates.round(4)).tolist(),  # type: ignore[call-overload]
            "games": games.round(2).tolist(),
            "mixture": league.mixture(),
        }
        write_atomically(self.folder / "league.json", json.dumps(table))
        title = "Win rate of each row against each column"
        write_atomically(self.folder / "payoffs.svg", curves.heat_map(title, names, rates))

    def _take_snapshot(self, learner: Member) -> None:
        league, self.save_now = self.league, True
        self._keep(learner.label, learner)
        league.snapshot(learner)  # Only once it is written, or a checkpoint could name it in vain.
        if origin := league.reset(learner, self._rng(learner, 1, self.progress.update)):
            self._states[learner.number] = self._enlist(learner, self._weights(origin))
            self.paces[learner.number] = Pace(self.fraction, self.progress.update)
        league.retire(self._busy)

    def _keep(self, name: str, learner: Member) -> None:
        policy = self._policy(jax.device_get(self._weights(learner)))
        warm_start.save_policy(
            self.folder, name, dataclasses.replace(policy, update=self.progress.update)
        )

    @property
    def _busy(self) -> set[int]:
        return set().union(*(each.busy for each in self._bookings))

    def _enlist(self, learner: Member, params: Tree) -> TrainState:
        """A learner afresh, in new games."""
        seed = int(self._rng(learner, 2, self.progress.update).integers(2**31))
        return self.new_state(seed, params, self._opening(learner), learner.number)

    def _opening(self, learner: Member) -> Matchup:
        """The lineup of a learner whose games all begin now."""
        self._bookings[learner.number] = Bookings()
        if self._turn and self._turn.learner == learner.number:
            self._turn = None  # Its opponents are no longer booked.
        lineup = self._lineup(self._draw(learner, self.progress.update))
        self._bookings[learner.number].playing = _banked(lineup.rival)
        return lineup

    def _draw(self, learner: Member, update: int) -> Turn:
        """Draw an opponent for each of its games that may begin in the next rollout, and book them.

        If the banks have no room for all, a few are drawn first and share the others' chances.
        With no room for those either, the last few stay, until the games of earlier ones end.
        """
        members, bookings = self.league.members, self._bookings[learner.number]
        room, lag = self.config.league.loaded, self.config.algo.lag
        rng = self._rng(learner, 0, update)
        chances = self.league.chances(learner)
        codes = self._codes(learner)
        banked = (codes > SELF) * chances
        if len(bookings.busy | set(codes[banked > 0])) > room:
            few = rng.choice(codes, max(room // (lag + 4), 1), p=banked / banked.sum())
            if len(bookings.busy | set(few)) > room:
                few = np.array(bookings.recent[-1] or sorted(bookings.busy)[:1])
            chances += banked.sum() * (codes[:, None] == few).mean(axis=1) - banked
        places = rng.choice(len(members), self.config.algo.games, p=chances.clip(0))
        bookings.recent = [*bookings.recent, _banked(codes[places])][-1 - lag :]
        return Turn(learner.number, [members[place].number for place in places])

    def _seat(self, turn: Turn) -> None:
        """Give the actors its lineup, and the weights of all whom its learner may be playing."""
        busy = self._bookings[turn.learner].busy
        banks = self._banks([each for each in self.league.members if each.number in busy])
        self.others = self.others._replace(banks=banks, lineup=self._lineup(turn))
        needed = self._busy
        idle = [number for number in self._loaded if number not in needed]
        excess = max(len(self._loaded) - self.config.league.loaded, 0)
        for number in idle[:excess]:
            del self._loaded[number]

    def _lineup(self, turn: Turn) -> Matchup:
        members = self.league.members
        learner = members[turn.learner]
        codes = self._codes(learner)
        places = np.searchsorted([member.number for member in members], turn.opponents)
        goals = {name: number for number, name in enumerate(self.goals)}
        columns = (
            codes[places],
            np.where(codes[places] == SELF, 0, min(self.spec.player_counts)),
            np.full(len(places), goals.get(learner.goal, -1)),  # type: ignore[arg-type]
            np.array([goals.get(member.goal, -1) for member in members])[places],  # type: ignore[arg-type]
        )
        return Matchup(*np.array(columns, np.int32))

    def _banks(self, members: list[Member]) -> tuple[OpponentPool, ...]:
        banks, room = [], self.config.league.loaded
        for number, blank in enumerate(self._blanks):
            size = min([*self._bank_of.values()].count(number), room) if number else room
            inside = [each for each in members if self._bank_of.get(each.name, 0) == number]
            spare = size - len(inside)
            trees = (*map(self._weights, inside), *[blank] * spare)
            rivals = np.array([*(each.number for each in inside), *[SELF] * spare], np.int32)
            banks.append(OpponentPool(rivals, trees))  # type: ignore[arg-type]
        return tuple(banks)

    def _weights(self, member: Member) -> Tree:
        """On the devices."""
        if member.role in LEARNERS:
            return self._states[member.number].params
        if member.number not in self._loaded:
            self._loaded[member.number] = devices.replicate(self.mesh, self._read(member.name))
        return self._loaded[member.number]

    def _read_snapshot(self, name: str) -> Tree:
        return load(self.folder / warm_start.POLICIES / name).stored

    def _policy(self, params: Tree) -> Policy:
        return Policy("", params, self.spec, dataclasses.asdict(self.config))

    def _code(self, member: Member) -> int:
        return bot_code(self.spec.bots.index(member.name)) if member.role == BOT else member.number

    def _codes(self, learner: Member) -> np.ndarray:
        """Each member as a rival of `learner`."""
        members = self.league.members
        return np.array([SELF if each is learner else self._code(each) for each in members])

    def _rng(self, learner: Member, purpose: int, update: int) -> np.random.Generator:
        entropy = self.config.seed, 3, purpose, learner.number, update
        return np.random.default_rng(entropy)


def _kind(network: Network, params: Tree) -> tuple[Network, frozenset]:
    """What the weights in one bank have in common."""
    return network, frozenset((name, np.shape(leaf)) for name, leaf in by_name(params).items())


def _banked(rivals: Any) -> list[int]:
    return np.unique(rivals[rivals > SELF]).tolist()
