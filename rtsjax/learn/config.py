"""The `algo` config."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

from rtsjax.base.errors import UserError, check, check_choice
from rtsjax.base.fields import Count, Fraction, NonNegative, OneOfOrPath, Positive, Range
from rtsjax.base.imports import is_path

Size = Annotated[int, Range(1, 1_000_000)]
AboveZero = Annotated[float, Range(1e-6)]
MINIBATCH_KEYS = ("games", "rollout", "minibatches")  # Those that give the size of a minibatch.


@dataclass
class Schedule:
    """A value over the run: a linear warm-up from 0 to `start`, then a decay to `end`."""

    start: NonNegative = 0.0  # The value after the warm-up.
    end: NonNegative = 0.0  # The value that it decays to.
    warmup: Fraction = 0.0  # The fraction of the run in which it rises from 0 to `start`.
    until: Fraction = 1.0  # The fraction of the run after which it stays at `end`.
    shape: Literal["constant", "linear", "cosine"] = "linear"  # `constant` stays at `start`.

    def validate(self, key: str) -> None:
        check(f"{key}.until", self.until, self.warmup, 1)


@dataclass
class Shaping(Schedule):
    """A weight on some of the env's rewards, so that shaping can fade to the result alone."""

    rewards: list[str] = field(default_factory=list)  # Their names. The others keep a weight of 1.


@dataclass
class Ownership:
    """What is learned from the predictions of `model.ownership`."""

    weight: NonNegative = 1.0  # Weight of their cross-entropy.
    gamma: Fraction = 0.96  # Discount per step of an entity's future owners.
    td_lambda: Fraction = 0.9  # The lambda of their targets.
    # Weight of a slot's local advantage, beside its player's. `clip_per=player` leaves it out.
    credit: Schedule = field(default_factory=lambda: Schedule(1.0))
    worth: str | None = None  # The feature that weighs entities in it. None weighs all alike.


@dataclass
class LastBest:
    """The policy as it was when it last beat its predecessor."""

    threshold: Fraction = 0.7  # Win rate against the last-best policy at which it is replaced.
    opponent_share: Fraction = 0.0  # Fraction of training games against it, in place of self-play.


@dataclass
class Teacher:
    """The weights of the pull towards `teacher=`."""

    # Weight of KL(teacher || policy).
    kl: Schedule = field(default_factory=lambda: Schedule(0.05, until=0.5))
    heads: dict[str, NonNegative] = field(default_factory=dict)  # Multiplier of `kl`, by head name.
    value: Schedule = field(default_factory=Schedule)  # Weight of the error to the teacher's value.


@dataclass
class Algo:
    games: Size = 64  # Parallel games (num_envs) over all devices: a multiple of their number.
    rollout: Size = 32  # Unroll length: steps of each game per update.
    lag: Annotated[int, Range(0, 16)] = 0  # Policy lag: rollouts that the actors play ahead.
    sequence: Positive | None = None  # BPTT length. None is 1, or `rollout` with a `model.core`.
    minibatches: Size = 16  # Minibatches per epoch, each an equal random share of the sequences.
    accumulation: Size = 1  # Gradient-accumulation steps per minibatch, to save memory.
    epochs: Size = 1  # Passes over each rollout.
    # The dtype of activations and stored observations. Weights and losses are always float32.
    precision: Literal["float32", "bfloat16"] = "float32"

    # `shaped` sums the env's reward components. `win` is +1, 0 or -1 at the end of a game.
    reward: Literal["shaped", "win"] = "shaped"
    shaping: Shaping = field(default_factory=Shaping)  # Scales some components of `shaped`.
    # Advantages come from the value head (`return`), or the win classifier, with `reward=win`.
    critic: Literal["return", "winner"] = "return"
    gamma: Fraction = 0.99  # Discount per step, or in StarCraft II per second.
    # What a far-off result is discounted to. `par` is that of an even chance among the players
    # left. With more than two of them `zero` is better than that, and so rewards stalling.
    discount_to: Literal["zero", "par"] = "zero"
    gae_lambda: Fraction = 0.9  # The lambda of V-trace, which is GAE when `lag` is 0.
    advantage_lambda: Fraction | None = None  # Another for the advantages alone. None is the same.
    rho_bar: AboveZero = 1.0  # V-trace's ceiling on the importance weight of a TD error.
    c_bar: NonNegative = 1.0  # V-trace's ceiling on the trace's weights: at most `rho_bar`.
    # The policy loss: PPO's `clipped`, or IMPALA's, `weighted` by a ratio of at most `rho_bar`.
    surrogate: Literal["clipped", "weighted"] = "clipped"
    clip: NonNegative = 0.2  # PPO's clip range, epsilon.
    # Whether each acting entity's ratio is clipped, or a player's joint ratio.
    clip_per: Literal["entity", "player"] = "entity"
    upgo: NonNegative = 0.0  # Weight of a second policy loss, on UPGO's upgoing return.
    critic_warmup: Count = 0  # For so many first updates, only the critic's own layers learn.
    value_weight: NonNegative = 0.5  # Weight of the value loss, a mean squared error.
    win_weight: NonNegative = 0.1  # Weight of the win classifier's cross-entropy.
    entropy: Schedule = field(default_factory=lambda: Schedule(0.012, 0.001))  # Entropy bonus.
    entropy_heads: dict[str, NonNegative] = field(default_factory=dict)  # Its multiplier, by head.
    ownership: Ownership = field(default_factory=Ownership)  # For a model with `model.ownership`.
    # An update stops at the first minibatch whose approximate KL is larger. None never stops one.
    target_kl: NonNegative | None = None

    # Your own loss terms: functions by import path, each of an `rtsjax.learn.terms.Step`.
    losses: list[str] = field(default_factory=list)
    # The weight of each of `losses`, by its function's name. Others have 1.
    loss_weights: dict[str, float] = field(default_factory=dict)

    # With `muon`, vectors still get Adam. A path, as optax.lion, is called with `learning_rate`.
    optimizer: Annotated[str, OneOfOrPath(("adam", "adamw", "muon"))] = "adam"
    # Further keywords for an optimiser that is given by its path, as algo.optimizer_options.b1=0.8.
    optimizer_options: dict[str, Any] = field(default_factory=dict)
    # The optimiser's step size.
    learning_rate: Schedule = field(default_factory=lambda: Schedule(3e-3, warmup=0.01))
    weight_decay: NonNegative = 0.01  # Decoupled decay of the matrices, for `adamw` and `muon`.
    max_grad_norm: AboveZero = 1.0  # Gradients are clipped to this global norm.
    # Layers that do not learn, by name or wildcard, such as `encoder` or `head_*`.
    freeze: list[str] = field(default_factory=list)
    # In imitation, the weight of a head's log-likelihood, by head name. Other heads have 1.
    cloning: dict[str, NonNegative] = field(default_factory=dict)
    # In imitation, the share of each target that is spread evenly over the head's legal options, so
    # that training from the clone still tries what was never shown. A subset head is left as it is.
    label_smoothing: Fraction = 0.0
    last_best: LastBest = field(default_factory=LastBest)  # The past self that the learner meets.
    teacher: Teacher = field(default_factory=Teacher)  # Loss weights for the `teacher` policy.

    def __post_init__(self) -> None:
        check("algo.sequence", self.sequence or 1, 1, self.rollout)
        check("algo.c_bar", self.c_bar, 0, self.rho_bar)
        self.entropy.validate("algo.entropy")
        self.shaping.validate("algo.shaping")
        self.ownership.credit.validate("algo.ownership.credit")
        self.learning_rate.validate("algo.learning_rate")
        self.teacher.kl.validate("algo.teacher.kl")
        self.teacher.value.validate("algo.teacher.value")
        if self.critic == "winner" and self.reward != "win":
            raise UserError("algo.critic=winner knows only who wins: add algo.reward=win.")
        if self.optimizer_options and not is_path(self.optimizer):
            raise UserError(
                "algo.optimizer_options need a path, such as algo.optimizer=optax.adam."
            )
        if len(self.loss_paths) < len(self.losses):
            raise UserError(
                "Two of algo.losses have the same name, which their metrics would share."
            )
        if self.loss_weights and not self.losses:
            raise UserError("The keys algo.loss_weights.* need algo.losses.")
        for name in self.loss_weights:
            check_choice("each key of algo.loss_weights", name, self.loss_paths)

    @property
    def loss_paths(self) -> dict[str, str]:
        """By the name of each function."""
        return {path.replace(":", ".").rpartition(".")[2]: path for path in self.losses}

    def split(self, recurrent: bool) -> "MinibatchLayout":
        length = self.sequence or (self.rollout if recurrent else 1)
        if self.rollout % length:
            raise UserError(f"algo.sequence={length} must divide algo.rollout={self.rollout}.")
        sequences = self.rollout // length
        if self.games * sequences % self.minibatches:
            count = f"the {self.games * sequences} sequences of an update"
            formula = "algo.games x algo.rollout / algo.sequence"
            raise UserError(f"algo.minibatches={self.minibatches} must divide {count}: {formula}.")
        return MinibatchLayout(length, self.minibatches // math.gcd(self.minibatches, sequences))

    def check_devices(self, split: "MinibatchLayout", devices: int) -> None:
        if self.games % (devices * split.group):
            why = f" x {split.group}, for algo.minibatches={self.minibatches}" * (split.group > 1)
            multiple = f"a multiple of devices={devices}{why}"
            raise UserError(f"algo.games={self.games} must be {multiple}.")
        share = self.games // devices * self.rollout // split.length // self.minibatches
        if share % self.accumulation:
            each = f"the {share} sequences that each of {devices} devices gets of a minibatch"
            raise UserError(f"algo.accumulation={self.accumulation} must divide {each}.")


class MinibatchLayout(NamedTuple):
    """How a rollout is split into minibatches, in the same way on any number of devices."""

    length: int  # The steps in a sequence.
    group: int  # So many neighbouring games shuffle their sequences together.
