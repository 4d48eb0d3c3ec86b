"""The `algo` config."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from rtsjax.base.errors import UserError, check, check_choice


@dataclass
class Schedule:
    """A value over the run: a linear warm-up from 0 to `start`, then a decay to `end`."""

    start: float = 0.0
    end: float = 0.0
    warmup: float = 0.0  # A part of the run.
    until: float = 1.0  # The part of the run after which it stays at `end`.
    shape: str = "linear"

    def validate(self, key: str) -> None:
        check(f"{key}.start", self.start, 0)
        check(f"{key}.end", self.end, 0)
        check(f"{key}.warmup", self.warmup, 0, 1)
        check(f"{key}.until", self.until, self.warmup, 1)
        check_choice(f"{key}.shape", self.shape, ("constant", "linear", "cosine"))


@dataclass
class LastBest:
    """The policy as it was when it last beat its predecessor."""

    threshold: float = 0.7  # The win rate at which the learner replaces it.
    opponent_share: float = 0.0  # In this part of the games it holds every seat but the first.


@dataclass
class Teacher:
    """The weights of the pull towards `teacher=`."""

    kl: Schedule = field(default_factory=lambda: Schedule(0.05, until=0.5))  # Its actions,
    heads: dict[str, float] = field(default_factory=dict)  # times this for a head that is named,
    value: Schedule = field(default_factory=Schedule)  # and its values.


@dataclass
class Algo:
    games: int = 64  # In parallel, over all devices.
    rollout: int = 32  # Steps of each game per update.
    lag: int = 0  # The actors play so many rollouts ahead of the learner, with older weights.
    sequence: int | None = None  # Steps scored together: 1, or with a core the whole rollout.
    minibatches: int = 16  # Each takes as many random sequences from every game as it can.
    accumulation: int = 1  # A minibatch is scored in this many parts, to save memory.
    epochs: int = 1
    precision: str = "float32"

    reward: str = "shaped"  # All of the env's components, or `win`: +1 or -1 at the end.
    critic: str = "return"  # Advantages come from the regressed `return`, or the `winner`.
    gamma: float = 0.99
    gae_lambda: float = 0.9
    rho_bar: float = 1.0  # V-trace's ceilings on the importance weight of a step's error,
    c_bar: float = 1.0  # and on that of the trace through it.
    surrogate: str = "clipped"  # PPO's, or IMPALA's `weighted` by a ratio of at most `rho_bar`.
    clip: float = 0.2
    clip_per: str = "entity"
    upgo: float = 0.0  # The weight of a second policy loss, on the upgoing return.
    critic_warmup: int = 0  # For so many updates, only the critic's own layers move.
    value_weight: float = 0.5
    win_weight: float = 0.1
    entropy: Schedule = field(default_factory=lambda: Schedule(0.012, 0.001))
    target_kl: float | None = None  # An update stops at the first minibatch that is further off.

    optimizer: str = "adam"
    learning_rate: Schedule = field(default_factory=lambda: Schedule(3e-3, warmup=0.01))
    weight_decay: float = 0.01  # For adamw and muon.
    max_grad_norm: float = 1.0
    freeze: list[str] = field(default_factory=list)  # Layers that do not learn, such as `encoder`.
    cloning: dict[str, float] = field(default_factory=dict)  # In imitation, each head's weight.
    last_best: LastBest = field(default_factory=LastBest)
    teacher: Teacher = field(default_factory=Teacher)

    def __post_init__(self) -> None:
        for key in ("games", "rollout", "minibatches", "accumulation", "epochs"):
            check(f"algo.{key}", getattr(self, key), 1, 1_000_000)
        for key in ("gamma", "gae_lambda"):
            check(f"algo.{key}", getattr(self, key), 0, 1)
        for key in ("clip", "upgo", "critic_warmup", "value_weight", "win_weight", "weight_decay"):
            check(f"algo.{key}", getattr(self, key), 0)
        check("algo.lag", self.lag, 0, 16)
        check("algo.sequence", 1 if self.sequence is None else self.sequence, 1, self.rollout)
        check("algo.rho_bar", self.rho_bar, 1e-6)
        check("algo.c_bar", self.c_bar, 0, self.rho_bar)
        check("algo.max_grad_norm", self.max_grad_norm, 1e-6)
        check("algo.target_kl", self.target_kl or 0, 0)
        check("algo.last_best.threshold", self.last_best.threshold, 0, 1)
        check("algo.last_best.opponent_share", self.last_best.opponent_share, 0, 1)
        check_choice("algo.precision", self.precision, ("float32", "bfloat16"))
        check_choice("algo.reward", self.reward, ("shaped", "win"))
        check_choice("algo.critic", self.critic, ("return", "winner"))
        check_choice("algo.surrogate", self.surrogate, ("clipped", "weighted"))
        check_choice("algo.clip_per", self.clip_per, ("entity", "player"))
        check_choice("algo.optimizer", self.optimizer, ("adam", "adamw", "muon"))
        self.entropy.validate("algo.entropy")
        self.learning_rate.validate("algo.learning_rate")
        self.teacher.kl.validate("algo.teacher.kl")
        self.teacher.value.validate("algo.teacher.value")
        for name, weight in self.teacher.heads.items():
            check(f"algo.teacher.heads.{name}", weight, 0)
        for name, weight in self.cloning.items():
            check(f"algo.cloning.{name}", weight, 0)
        if self.critic == "winner" and self.reward != "win":
            raise UserError("algo.critic=winner knows only who wins: add algo.reward=win.")

    def split(self, recurrent: bool) -> "MinibatchLayout":
        length = self.sequence or (self.rollout if recurrent else 1)
        if self.rollout % length:
            raise UserError(f"algo.sequence={length} must divide algo.rollout={self.rollout}.")
        sequences = self.rollout // length
        if self.games * sequences % self.minibatches:
            raise UserError(
                f"algo.minibatches={self.minibatches} must divide the {self.games * sequences} "
                f"sequences of an update: algo.games x algo.rollout / algo.sequence."
            )
        return MinibatchLayout(length, self.minibatches // math.gcd(self.minibatches, sequences))

    def check_devices(self, split: "MinibatchLayout", devices: int) -> None:
        if self.games % (devices * split.group):
            why = f" x {split.group}, for algo.minibatches={self.minibatches}" * (split.group > 1)
            raise UserError(
                f"algo.games={self.games} must be a multiple of devices={devices}{why}."
            )
        share = self.games // devices * self.rollout // split.length // self.minibatches
        if share % self.accumulation:
            raise UserError(
                f"algo.accumulation={self.accumulation} must divide the {share} sequences that "
                f"each of {devices} devices gets of a minibatch."
            )


class MinibatchLayout(NamedTuple):
    """How a rollout is dealt into minibatches, in the same way on any number of devices."""

    length: int  # Of a sequence.
    group: int  # So many neighbouring games shuffle their sequences together.
