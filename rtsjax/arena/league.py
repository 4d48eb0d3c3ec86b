"""A league's books (Vinyals et al., 2019): its members, their payoffs, and who meets whom."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from .config import (
    LEAGUE_EXPLOITER,
    LEARNERS,
    MAIN,
    MAIN_EXPLOITER,
    START,
    WEIGHTINGS,
    LeagueConfig,
)
from .ratings import bradley_terry

SNAPSHOT, SEED, BOT = "snapshot", "seed", "bot"  # The roles of those who do not learn.
EVALUATION = 0.05  # This part of an exploiter's games is against a live main, however it fares.
# Below these win rates a live main is too strong to learn from, and its snapshots stand in.
HOPELESS = {MAIN: 0.3, MAIN_EXPLOITER: 0.2}


@dataclass
class Member:
    name: str
    role: str
    number: int  # Never used again in this league. A learner's is its place among the members.
    parent: str | None = None  # A snapshot's learner.
    goal: str | None = None
    updates: int = 0  # A learner's so far. For a snapshot, its learner's at the time.
    phase: int = 0  # A learner's updates since its last snapshot.

    @property
    def label(self) -> str:
        """The name that a learner's snapshot would get now."""
        return f"{self.name}-{self.updates}"


def pfsp(win_rates: np.ndarray, weighting: str) -> np.ndarray:
    """The chance of meeting each opponent. Where none is wanted, all are equally likely."""
    weights = WEIGHTINGS[weighting](np.asarray(win_rates, float))
    return (
        weights / weights.sum() if weights.sum() > 1e-9 else np.full(len(weights), 1 / len(weights))
    )


class League:
    """`points[a, b]` is what member a has won from member b, with a half for a draw.

    A learner's results fade by half in half a phase, but not to fewer than `min_games`. A
    snapshot keeps those of its moment.
    """

    def __init__(self, rules: LeagueConfig, bots: Sequence[str], seeds: Sequence[str]) -> None:
        self.rules, self.members, self.points = rules, list[Member](), np.zeros((0, 0))
        self.joined = 0
        for name, role in rules.learners.items():
            self._join(name, role, goal=rules.goals.get(name))
        self._join(START, SNAPSHOT)
        for role, names in ((BOT, bots), (SEED, seeds)):
            for name in names:
                self._join(name, role)

    @property
    def learners(self) -> list[Member]:
        return self._of(*LEARNERS)

    def stored(self) -> dict[str, Any]:
        members = [asdict(member) for member in self.members]
        return {"members": members, "points": self.points.tolist(), "joined": self.joined}

    def restore(self, stored: Mapping[str, Any]) -> None:
        self.members = [Member(**member) for member in stored["members"]]
        self.points, self.joined = np.array(stored["points"]), stored["joined"]

    def next_up(self, after: Member | None = None) -> Member:
        """The learner that is furthest behind its share of the updates.

        `after` is one whose update is under way, and not yet recorded.
        """
        rules, exploiters = self.rules, len(self.learners) - self.rules.mains

        def due(member: Member) -> float:
            if member.role == MAIN:
                share = rules.main_share / rules.mains
            else:
                share = (1 - rules.main_share) / exploiters
            return (member.updates + (member is after) + 0.5) / share if share else np.inf

        return min(self.learners, key=due)

    def win_rates(self) -> np.ndarray:
        games = self.points + self.points.T
        known = games > self.rules.min_games - 1e-6
        return np.divide(self.points, games, out=np.full(games.shape, 0.5), where=known)

    def chances(self, learner: Member) -> np.ndarray:
        """Of meeting each member in the next game."""
        rules, rates = self.rules, self.win_rates()[learner.number]
        mains, past = self._of(MAIN), self._of(SNAPSHOT, SEED, BOT)

        def among(members: Sequence[Member], weighting: str = "normal") -> np.ndarray:
            places, chances = self._places(members), np.zeros(len(rates))
            chances[places] = pfsp(rates[places], weighting)
            return chances

        def live(main: Member) -> np.ndarray:
            hopeless = rates[main.number] < HOPELESS[learner.role]
            return earlier(main) if hopeless else among([main])

        def earlier(main: Member) -> np.ndarray:
            return among(self.snapshots(main), rules.catch_up_weighting)

        if learner.role == MAIN:
            own = np.mean([live(main) for main in mains], axis=0)
            return rules.self_play * own + (1 - rules.self_play) * among(past, rules.main_weighting)
        if learner.role == MAIN_EXPLOITER:
            usual = np.mean([(live(main) + earlier(main)) / 2 for main in mains], axis=0)
        else:
            usual = among(past, rules.exploiter_weighting)
        tests = np.mean([among([main]) for main in mains], axis=0)
        return EVALUATION * tests + (1 - EVALUATION) * usual

    def record(self, learner: Member, results: Mapping[int, Sequence[float]]) -> None:
        """Count an update, and the learner's points in each game, by the opponent's number."""
        own, rules = learner.number, self.rules
        learner.updates, learner.phase = learner.updates + 1, learner.phase + 1
        games = np.maximum(self.points[own] + self.points[:, own], rules.min_games)
        fade = np.maximum(0.25 ** (1 / rules.phase_updates), rules.min_games / games)
        self.points[own] *= fade
        self.points[:, own] *= fade
        for place, member in enumerate(self.members):
            if member is not learner and (points := results.get(member.number)) is not None:
                self.points[own, place] += sum(points)
                self.points[place, own] += len(points) - sum(points)

    def ripe(self, learner: Member) -> bool:
        """Whether it is due for a snapshot."""
        rules, hunts = self.rules, learner.role == MAIN_EXPLOITER
        rivals = self._of(MAIN) if hunts else self._of(SNAPSHOT, SEED, BOT)
        beats = (self.win_rates()[learner.number, self._places(rivals)] > rules.threshold).all()
        earliest = 0 if hunts else rules.phase_updates / 2
        return learner.phase >= (earliest if beats else rules.phase_updates)

    def snapshot(self, learner: Member) -> Member:
        member = self._join(learner.label, SNAPSHOT, parent=learner.name, goal=learner.goal)
        member.updates, learner.phase = learner.updates, 0
        self.points[-1], self.points[:, -1] = (
            self.points[learner.number],
            self.points[:, learner.number],
        )
        return member

    def reset(self, learner: Member, rng: np.random.Generator) -> Member | None:
        """The member whose weights a learner takes after its snapshot, if it goes back."""
        chance = {MAIN: 0, MAIN_EXPLOITER: 1, LEAGUE_EXPLOITER: self.rules.reset_chance}
        if rng.random() >= chance[learner.role]:
            return None
        self.points[learner.number] = self.points[:, learner.number] = 0
        snapshots = self.snapshots(self.members[rng.integers(self.rules.mains)])
        return snapshots[-1 if self.rules.reset_to == MAIN else 0]

    def retire(self, busy: Collection[int]) -> None:
        """Keep to `max_snapshots`, but for each main's last and the numbers that are `busy`."""
        last = [self.snapshots(main)[-1].number for main in self._of(MAIN)]
        taken = [member for member in self._of(SNAPSHOT) if member.parent]
        free = [member for member in taken if member.number not in (*busy, *last)]
        if (excess := len(taken) - self.rules.max_snapshots) > 0:
            elo = self.elo()
            gone = sorted(self._places(free), key=elo.__getitem__)[:excess]
            self.members = [each for place, each in enumerate(self.members) if place not in gone]
            self.points = np.delete(np.delete(self.points, gone, axis=0), gone, axis=1)

    def snapshots(self, main: Member) -> list[Member]:
        """Oldest first, from the start."""
        return [member for member in self._of(SNAPSHOT) if member.parent in (None, main.name)]

    def elo(self) -> np.ndarray:
        """The start's is 0. Each member has one imagined draw, spread over all the others."""
        count = len(self.members)
        ratings = bradley_terry(self.points + (1 - np.eye(count)) / (2 * count))
        return ratings - ratings[len(self.learners)]

    def mixture(self) -> dict[str, float]:
        """The league's strategy: a main or one of its snapshots, drawn evenly for each game."""
        names = [m.name for main in self._of(MAIN) for m in (*self.snapshots(main)[1:], main)]
        return dict.fromkeys(names, 1 / len(names))

    def _of(self, *roles: str) -> list[Member]:
        return [member for member in self.members if member.role in roles]

    def _places(self, members: Sequence[Member]) -> list[int]:
        numbers = {member.number for member in members}
        return [place for place, member in enumerate(self.members) if member.number in numbers]

    def _join(self, name: str, role: str, **details: Any) -> Member:
        self.members.append(Member(name, role, self.joined, **details))
        self.points, self.joined = np.pad(self.points, (0, 1)), self.joined + 1
        return self.members[-1]
