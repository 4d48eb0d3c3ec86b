"""A league's learners take turns at one compiled update, each with games of its own."""

import dataclasses
import json
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from rtsjax.arena.agents import AgentKind, identify
from rtsjax.arena.config import LEARNERS, START
from rtsjax.arena.league import BOT, League, Member
from rtsjax.base.errors import UserError, check
from rtsjax.base.outputs import write_atomically
from rtsjax.env import Env, Tree
from rtsjax.learn.learner import TrainState
from rtsjax.learn.opponents import SELF, Matchup, OpponentPool, bot_id
from rtsjax.learn.rollout import FrozenNetworks, FrozenParams
from rtsjax.nets.network import Network
from rtsjax.nets.weights import by_name
from rtsjax.policy import Policy, load
from rtsjax.runtime import devices
from rtsjax.store import curves
from rtsjax.store.checkpoints import Items

from . import warm_start
from .config import Train
from .loop import Row
from .pace import Pace
from .programs import Programs
from .trainer import Trainer

FORMAT_VERSION = 1  # Of league.json.
OPPONENTS, RESET, SEED = range(3)  # A learner's random streams.


@dataclass
class LoadedOpponents:
    """The members, by number, whose weights a learner's opponent pools must hold."""

    playing: list[int] = field(default_factory=list)  # The opponents in its games under way.
    recent: list[list[int]] = field(default_factory=list)  # Those of each rollout still queued.

    @property
    def needed(self) -> set[int]:
        return {*self.playing, *(number for drawn in self.recent for number in drawn)}


@dataclass
class UpdatePlan:
    """An update's learner and opponents. They are drawn before the last one's results are in."""

    learner: int  # The number of the member that learns.
    opponents: list[int]  # By number, for the next game in each place of the batch.


class LeagueTrainer(Trainer):
    """The loop's state is the first main's. Snapshots stay on disk until a game needs them."""

    def __init__(
        self, config: Train, env: Env, mesh: Mesh | None = None, programs: Programs | None = None
    ) -> None:
        league = config.league
        if max(env.spec.sides(min(env.spec.player_counts))) == 0:
            raise UserError(
                f"A league needs games of two seats or more, and this {env.spec.game} has one. "
                "Raise the env's number of seats."
            )
        check(f"With algo.lag={config.algo.lag}, league.loaded", league.loaded, config.algo.lag + 2)
        self._states: list[TrainState] = []
        self._next_plan: UpdatePlan | None = None
        self._on_devices: dict[int, Tree] = {}  # The weights of snapshots and seeds, oldest first.
        self._read = lru_cache(4 * league.loaded)(load)
        super().__init__(config, env, mesh, programs)
        self._opponents = [LoadedOpponents() for _ in self.league.learners]
        self.paces = [Pace() for _ in self.league.learners]
        for goal in league.goals.values():
            if goal not in self.goals:
                raise UserError(f"league.goals names {goal!r}. Add it to goals.only or goals.file.")

    def build_frozen_networks(self) -> tuple[FrozenNetworks, FrozenParams]:
        """The first pool is for the learners' own architecture. Seeds may need further ones."""
        networks, frozen = super().build_frozen_networks()
        seeds = self._found_league()
        self.roster.policies[START] = self._policy(self.initial)
        own = self.network.clone(occupancy=None)  # A group has too few games to gain by packing.
        fillers = {_architecture(own, self.initial): self.initial}
        self._pool_of: dict[str, int] = {}
        for name, seed in seeds.items():
            architecture = _architecture(self.network_of(seed), seed.stored)
            fillers.setdefault(architecture, seed.stored)
            self._pool_of[name] = [*fillers].index(architecture)
        self._fillers = [*fillers.values()]  # For each pool, the weights in its empty places.
        bots = any(member.role == BOT for member in self.league.members)
        networks = networks._replace(opponents=tuple(net for net, _ in fillers), bots=bots)
        matchup = Matchup(*np.zeros((len(Matchup._fields), self.config.algo.games), np.int32))
        return networks, frozen._replace(pools=self._pools([]), matchup=matchup)

    def _found_league(self) -> dict[str, Policy]:
        """Make its books. Returns the seeds that are policies: the others join as bots."""
        config, env = self.config.league, self.curriculum.env
        bots = [*(env.spec.opponents if config.bots is None else config.bots)]
        for bot in bots:
            identify(bot, env, "each of league.bots", accepts=[AgentKind.BOT])
        seeds = {}
        for number, name in enumerate(config.seeds):
            seed = self.roster.agent(f"seed_{number}", name, env, "league.seeds")
            if isinstance(seed, Policy):
                seeds[f"seed_{number}"] = seed
            else:
                bots.append(seed)
        self.league = League(config, [*dict.fromkeys(bots)], [*seeds])
        return seeds

    def opponents(self) -> list[Policy | str | None]:
        return [member.name for member in self.league.members if member.role == BOT]

    def start(self, state: TrainState | None = None) -> TrainState:
        self._fillers = devices.replicate(self.mesh, self._fillers)
        return super().start(state)

    def first_state(self) -> TrainState:
        self._states = [self._reset_learner(each, self.initial) for each in self.league.learners]
        return self._states[0]

    def ensure_games(self, state: TrainState) -> TrainState:
        for learner, own in zip(self.league.learners, self._states, strict=True):
            if not own.games:
                self._states[learner.number] = self.learner.with_new_games(
                    own, self.levels(0), self._first_matchup(learner), learner_id=learner.number
                )
        return self._states[0]

    def update(self, state: TrainState, learner_id: int = 0) -> tuple[TrainState, Row]:
        """The league picks the learner."""
        self._states[0] = state
        plan = self._next_plan or self._plan(self.league.next_learner(), self.progress.update)
        learner_id = plan.learner
        self._learning = self.league.members[learner_id]
        self._load(plan)
        self._states[learner_id], row = super().update(self._states[learner_id], learner_id)
        self._opponents[learner_id].playing = _pooled(row.pop("match/playing"))
        opponents, scores = row.pop("match/opponents"), row.pop("match/scores")
        faced = {member.number: opponents == self._id(member) for member in self.league.members}
        results = {number: scores[met & (scores >= 0)].tolist() for number, met in faced.items()}
        self.league.record(self._learning, results)
        return self._states[0], row

    def on_dispatch(self, state: TrainState, learner_id: int = 0) -> None:
        """Plan the next update first: it may be another learner's."""
        self._states[self._learning.number] = state
        loaded = self._opponents[self._learning.number]
        loaded.playing = sorted(loaded.needed)  # Any of them may be, until the metrics tell.
        following = self.league.next_learner(self._learning)
        self._next_plan = self._plan(following, self.progress.update + 1)
        self._load(self._next_plan)
        super().on_dispatch(self._states[following.number], following.number)

    def after_update(self, state: TrainState, row: Row) -> None:
        league, learner = self.league, self._learning
        won, lost = league.points[learner.number], league.points[:, learner.number]
        for member, points, games in zip(league.members, won, won + lost, strict=True):
            if games >= 1:
                row[f"payoff/{learner.name}/{member.name}"] = float(points / games)
        ratings = zip(league.learners, league.elo().tolist(), strict=False)
        row |= {f"elo/{member.name}": rating for member, rating in ratings}
        if self.fraction >= 1:  # Before a reset can take a learner's last weights away.
            for member in league.learners[1:]:
                self._save_policy(member.name, member)
        if league.snapshot_due(learner):
            self._take_snapshot(learner)
        row |= {"league/learner": learner.number, "league/members": len(league.members)}
        super().after_update(state, row)

    def checkpoint_items(self, state: TrainState) -> tuple[Items, dict[str, Any]]:
        items, meta = super().checkpoint_items(state)
        meta["league"] = self.league.stored() | {"elo": self.league.elo().tolist()}
        meta["bookings"] = [dataclasses.asdict(each) for each in self._opponents]
        meta["turn"] = self._next_plan and dataclasses.asdict(self._next_plan)
        for number, other in enumerate(self._states[1:], start=1):
            items[f"learner_{number}"] = other._replace(games=None)  # type: ignore[arg-type]
            items[f"games_{number}"] = other.games
        return items, meta

    def restore_targets(self, meta: dict[str, Any]) -> Items:
        self.league.restore(meta["league"])
        self._opponents = [LoadedOpponents(**each) for each in meta["bookings"]]
        self._next_plan = UpdatePlan(**meta["turn"]) if meta.get("turn") else None
        items = super().restore_targets(meta)
        for number in range(1, len(self._opponents)):
            items[f"learner_{number}"] = None
            if "games" in items:
                items[f"games_{number}"] = None
        return items

    def resume(self, items: Items) -> TrainState:
        self._states = [super().resume(items)]
        for number in range(1, len(self._opponents)):
            stored, games = items[f"learner_{number}"], items.get(f"games_{number}")
            self._states.append(self._restore_state(stored, games, self.state_shapes()))
        return self._states[0]

    def status(self, row: Row) -> list[str]:
        elo = row[f"elo/{self.league.members[0].name}"]
        return [f"{row['league/members']} members", f"Elo {elo:+.0f}", *super().status(row)]

    def report(self) -> None:
        super().report()
        league = self.league
        games = league.points + league.points.T
        names = [member.name for member in league.members]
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
        self.save_now = True
        league = self.league
        self._save_policy(learner.label, learner)
        league.snapshot(learner)  # Only once it is written, or a checkpoint could name it in vain.
        if origin := league.reset(learner, self._rng(learner, RESET, self.progress.update)):
            self._states[learner.number] = self._reset_learner(learner, self._weights(origin))
            self.paces[learner.number] = Pace(self.fraction, self.progress.update)
        league.retire(self._in_use)

    def _save_policy(self, name: str, learner: Member) -> None:
        policy = self._policy(jax.device_get(self._weights(learner)), self.progress.update)
        warm_start.save_policy(self.folder, name, policy)

    @property
    def _in_use(self) -> set[int]:
        return set().union(*(each.needed for each in self._opponents))

    def _reset_learner(self, learner: Member, params: Tree) -> TrainState:
        """A learner afresh, in new games."""
        seed = int(self._rng(learner, SEED, self.progress.update).integers(2**31))
        return self.new_state(seed, params, self._first_matchup(learner), learner.number)

    def _first_matchup(self, learner: Member) -> Matchup:
        """For a learner whose games all begin now."""
        self._opponents[learner.number] = LoadedOpponents()
        if self._next_plan and self._next_plan.learner == learner.number:
            self._next_plan = None  # Its opponents are no longer kept loaded.
        matchup = self._matchup(self._plan(learner, self.progress.update))
        self._opponents[learner.number].playing = _pooled(matchup.rival)
        return matchup

    def _plan(self, learner: Member, update: int) -> UpdatePlan:
        """Draw an opponent for each of its games that may begin in the next rollout.

        If the pools have no room for all, a few are drawn first and share the others' probability.
        With no room for those either, the last few stay, until the games of earlier ones end.
        """
        loaded = self._opponents[learner.number]
        room = self.config.league.loaded
        lag = self.config.algo.lag
        rng = self._rng(learner, OPPONENTS, update)
        probs = self.league.opponent_probs(learner)
        ids = self._ids(learner)
        pooled = (ids > SELF) * probs
        if len(loaded.needed | set(ids[pooled > 0])) > room:
            few = rng.choice(ids, max(room // (lag + 4), 1), p=pooled / pooled.sum())
            if len(loaded.needed | set(few)) > room:
                few = np.array(loaded.recent[-1] or sorted(loaded.needed)[:1])
            probs += pooled.sum() * (ids[:, None] == few).mean(axis=1) - pooled
        places = rng.choice(len(ids), self.config.algo.games, p=probs.clip(0))
        loaded.recent = [*loaded.recent, _pooled(ids[places])][-1 - lag :]
        return UpdatePlan(learner.number, [self.league.members[place].number for place in places])

    def _load(self, plan: UpdatePlan) -> None:
        """Give the actors its matchup, and the weights of all whom its learner may be playing."""
        needed = self._opponents[plan.learner].needed
        pools = self._pools([each for each in self.league.members if each.number in needed])
        self.frozen = self.frozen._replace(pools=pools, matchup=self._matchup(plan))
        in_use = self._in_use
        idle = [number for number in self._on_devices if number not in in_use]
        excess = max(len(self._on_devices) - self.config.league.loaded, 0)
        for number in idle[:excess]:
            del self._on_devices[number]

    def _matchup(self, plan: UpdatePlan) -> Matchup:
        members = self.league.members
        places = np.searchsorted([member.number for member in members], plan.opponents)
        ids = self._ids(members[plan.learner])[places]
        players = np.where(ids == SELF, 0, min(self.spec.player_counts))
        goal_ids: dict[str | None, int] = {name: number for number, name in enumerate(self.goals)}
        goals = np.array([goal_ids.get(member.goal, -1) for member in members])
        own_goal = np.full(len(places), goals[plan.learner])
        return Matchup(*np.array([ids, players, own_goal, goals[places]], np.int32))

    def _pools(self, members: list[Member]) -> tuple[OpponentPool, ...]:
        room = self.config.league.loaded
        pools = []
        for number, filler in enumerate(self._fillers):
            size = min([*self._pool_of.values()].count(number), room) if number else room
            inside = [each for each in members if self._pool_of.get(each.name, 0) == number]
            spare = size - len(inside)
            params = (*map(self._weights, inside), *[filler] * spare)
            ids = np.array([*(each.number for each in inside), *[SELF] * spare], np.int32)
            pools.append(OpponentPool(ids, params))  # type: ignore[arg-type]
        return tuple(pools)

    def _weights(self, member: Member) -> Tree:
        """On the devices."""
        if member.role in LEARNERS:
            return self._states[member.number].params
        if member.number not in self._on_devices:
            policy = self._read(self.folder / warm_start.POLICIES / member.name)
            self._on_devices[member.number] = devices.replicate(self.mesh, policy.stored)
        return self._on_devices[member.number]

    def _policy(self, params: Tree, update: int | None = None) -> Policy:
        return Policy("", params, self.spec, dataclasses.asdict(self.config), update=update)

    def _id(self, member: Member) -> int:
        bots = self.env.spec.bots
        return bot_id(bots.index(member.name)) if member.role == BOT else member.number

    def _ids(self, learner: Member) -> np.ndarray:
        """Each member's opponent id in the games of `learner`."""
        members = self.league.members
        return np.array([SELF if each is learner else self._id(each) for each in members])

    def _rng(self, learner: Member, stream: int, update: int) -> np.random.Generator:
        return np.random.default_rng([self.config.seed, 3, stream, learner.number, update])


def _architecture(network: Network, params: Tree) -> tuple[Network, frozenset]:
    """What the weights in one pool have in common."""
    return network, frozenset((name, np.shape(leaf)) for name, leaf in by_name(params).items())


def _pooled(ids: Any) -> list[int]:
    """The opponents among these whose weights a pool must hold."""
    return np.unique(ids[ids > SELF]).tolist()
