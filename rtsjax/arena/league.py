"""A league's books (Vinyals et al., 2019): its members, their payoffs, and who meets whom."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from .config import LEARNERS, MAIN, MAIN_EXPLOITER, START, WEIGHTINGS, LeagueConfig
from .ratings import bradley_terry

SNAPSHOT, SEED, BOT = "snapshot", "seed", "bot"  # The roles of those who do not learn.
EVALUATION_SHARE = 0.05  # Of an exploiter's games, against a live main however it fares.
# Below these win rates a live main is too strong to learn from, and its snapshots stand in.
CATCH_UP_BELOW = {MAIN: 0.3, MAIN_EXPLOITER: 0.2}


@dataclass
class Member:
    name: str
    role: str  # One of LEARNERS, or SNAPSHOT, SEED (a fixed policy) or BOT.
    number: int  # Never used again in this league. A learner's is its place among the members.
    parent: str | None = None  # A snapshot's learner.
    goal: str | None = None  # The strategy goal that it is tied to.
    updates: int = 0  # A learner's updates so far. For a snapshot, its learner's at the time.
    phase: int = 0  # A learner's updates since its last snapshot.

    @property
    def label(self) -> str:
        """The name that a learner's snapshot would get now."""
        return f"{self.name}-{self.updates}"


def pfsp(win_rates: np.ndarray, weighting: str) -> np.ndarray:
    """Prioritised fictitious self-play: each opponent's probability; even if all weights are 0."""
    weights = WEIGHTINGS[weighting](np.asarray(win_rates, float))
    total = weights.sum()
    return weights / total if total > 1e-9 else np.full(len(weights), 1 / len(weights))


class League:
    """`points[a, b]` is what member a has won from member b, with a half for a draw.

    A learner's results fade by half in half a phase, but not to fewer than `min_games`. A
    snapshot keeps those of its moment.
    """

    def __init__(self, config: LeagueConfig, bots: Sequence[str], seeds: Sequence[str]) -> None:
        self.config = config
        self.members: list[Member] = []
        self.points = np.zeros((0, 0))
        self.joined = 0
        for name, role in config.learners.items():
            self._join(name, role, goal=config.goals.get(name))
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
        self.points = np.array(stored["points"])
        self.joined = stored["joined"]

    def next_learner(self, after: Member | None = None) -> Member:
        """The learner that is furthest behind its share of the updates.

        `after` is one whose update is under way, and not yet recorded.
        """

        def due(member: Member) -> float:
            if member.role == MAIN:
                share = self.config.main_share / self.config.mains
            else:
                share = (1 - self.config.main_share) / (len(self.learners) - self.config.mains)
            return (member.updates + (member is after) + 0.5) / share if share else np.inf

        return min(self.learners, key=due)

    def win_rates(self) -> np.ndarray:
        games = self.points + self.points.T
        known = games > self.config.min_games - 1e-6
        return np.divide(self.points, games, out=np.full(games.shape, 0.5), where=known)

    def opponent_probs(self, learner: Member) -> np.ndarray:
        """The probability of each member as the opponent of its next game."""
        config = self.config
        rates = self.win_rates()[learner.number]
        mains, past = self._of(MAIN), self._of(SNAPSHOT, SEED, BOT)

        def among(members: Sequence[Member], weighting: str = "normal") -> np.ndarray:
            places = self._places(members)
            return np.bincount(places, pfsp(rates[places], weighting), minlength=len(rates))

        def live(main: Member) -> np.ndarray:
            behind = rates[main.number] < CATCH_UP_BELOW[learner.role]
            return earlier(main) if behind else among([main])

        def earlier(main: Member) -> np.ndarray:
            return among(self.snapshots(main), config.catch_up_weighting)

        if learner.role == MAIN:
            own = np.mean([live(main) for main in mains], axis=0)
            others = among(past, config.main_weighting)
            return config.self_play * own + (1 - config.self_play) * others
        if learner.role == MAIN_EXPLOITER:
            usual = np.mean([(live(main) + earlier(main)) / 2 for main in mains], axis=0)
        else:
            usual = among(past, config.exploiter_weighting)
        tests = np.mean([among([main]) for main in mains], axis=0)
        return EVALUATION_SHARE * tests + (1 - EVALUATION_SHARE) * usual

    def record(self, learner: Member, results: Mapping[int, Sequence[float]]) -> None:
        """Count an update, and the learner's points in each game, by the opponent's number."""
        own = learner.number
        learner.updates += 1
        learner.phase += 1
        games = np.maximum(self.points[own] + self.points[:, own], self.config.min_games)
        fade = np.maximum(0.25 ** (1 / self.config.phase_updates), self.config.min_games / games)
        self.points[own] *= fade
        self.points[:, own] *= fade
        for place, member in enumerate(self.members):
            if member is not learner and (points := results.get(member.number)) is not None:
                self.points[own, place] += sum(points)
                self.points[place, own] += len(points) - sum(points)

    def snapshot_due(self, learner: Member) -> bool:
        exploits_mains = learner.role == MAIN_EXPLOITER
        opponents = self._of(MAIN) if exploits_mains else self._of(SNAPSHOT, SEED, BOT)
        beats = self.win_rates()[learner.number, self._places(opponents)] > self.config.threshold
        earliest = 0 if exploits_mains else self.config.phase_updates / 2
        return learner.phase >= (earliest if beats.all() else self.config.phase_updates)

    def snapshot(self, learner: Member) -> Member:
        member = self._join(learner.label, SNAPSHOT, parent=learner.name, goal=learner.goal)
        member.updates = learner.updates
        learner.phase = 0
        self.points[-1] = self.points[learner.number]
        self.points[:, -1] = self.points[:, learner.number]
        return member

    def reset(self, learner: Member, rng: np.random.Generator) -> Member | None:
        """The member whose weights a learner takes after its snapshot, if it goes back."""
        chance = {MAIN: 0, MAIN_EXPLOITER: 1}.get(learner.role, self.config.reset_chance)
        if rng.random() >= chance:
            return None
        self.points[learner.number] = self.points[:, learner.number] = 0
        snapshots = self.snapshots(self.members[rng.integers(self.config.mains)])
        return snapshots[-1 if self.config.reset_to == MAIN else 0]

    def retire(self, busy: Collection[int]) -> None:
        """Keep to `max_snapshots`, but for each main's last and the numbers that are `busy`."""
        last = [self.snapshots(main)[-1].number for main in self._of(MAIN)]
        taken = [member for member in self._of(SNAPSHOT) if member.parent]
        free = [member for member in taken if member.number not in (*busy, *last)]
        if (excess := len(taken) - self.config.max_snapshots) > 0:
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
        self.points = np.pad(self.points, (0, 1))
        self.joined += 1
        return self.members[-1]
