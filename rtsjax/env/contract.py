"""The contract between a game and the framework.

Axes: B games, P players, V views, Q = P / V seats per view, N entities, S slots, K candidates.

A *view* is an observation: what one pass of the network sees. A game with hidden information has
one for each player. A game without has a single view that all share, so they cost one pass.
A *seat* is a player within a view: seat q of view v is player v * Q + q.
A *slot* is a per-unit action, chosen in parallel with the others: entity i < S acts for its owner.
Within a slot the heads choose in order. Masks are true where something is allowed.
Options come before slots in the arrays, so that a softmax runs across whole vectors of slots.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import keystr

from rtsjax.base import Tree as Tree
from rtsjax.base.errors import UserError

# Keys of an env's config that are about the machine, not the game. A resume may change them.
LOCAL_KEYS = ("engines", "lobby", "replays", "map_dir")
# Keys of `env.engines` that name a cluster, or are chosen to suit it.
CLUSTER_KEYS = ("ray", "workers", "groups")


@dataclass(frozen=True)
class Head:
    """An action head: one argument of a slot's action, which takes one column of it.

    A `choice` picks one of the named `options`.
    A `pointer` picks 0 for nothing, or 1 + the index of an entity among the slot's K candidates.
    A `cell` picks row * columns + column of the view's grid.
    A `subset` picks one or more of the candidates. It takes a column for each, which is 0 for one
    that is left out. No head can follow it.
    """

    name: str
    kind: Literal["choice", "pointer", "subset", "cell"]
    options: tuple[str, ...] = ()  # The names of a `choice`'s options.
    prior: tuple[float, ...] = ()  # A fixed bias on the first logits, for an untrained policy.
    hints: tuple[float, ...] = ()  # A fixed bias on a pointer's logits: a weight per pair feature.
    follows: str | None = None  # Its parent, an earlier head. It is unused where that picks 0.
    # Overrides that rule: for each option of the parent, the row of this head's table of masks
    # that applies, or -1 if this head is then unused.
    rows: tuple[int, ...] = ()
    picks: int = 0  # If set, a subset picks up to so many in turn, and a column holds the turn.

    def count(self, view: "Observation") -> int:
        """The number of options."""
        if self.kind == "cell":
            assert view.grid is not None
            return view.grid.shape[-3] * view.grid.shape[-2]
        if self.kind == "choice":
            return len(self.options)
        return view.candidates.shape[-2] + (self.kind == "pointer")

    def width(self, view: "Observation") -> int:
        """The number of columns."""
        return self.count(view) if self.kind == "subset" else 1

    def offers(self, view: "Observation", column: Any) -> Any:
        """bool [..., options, S]: the options that its part of the action names, if any."""
        if self.kind == "subset":
            return column > 0
        if self.kind != "pointer":
            return column[..., None, :] == np.arange(self.count(view))[:, None]
        named = view.candidates + 1 == column[..., None, :]
        return named.__array_namespace__().concat([column[..., None, :] == 0, named], axis=-2)

    def allows(self, view: "Observation", columns: Mapping[str, Any]) -> tuple[Any, Any]:
        """Where it is used [..., S], and its mask [..., options, S], after the earlier heads'
        `columns` of the action. NumPy arrays stay NumPy arrays."""
        mask = view.masks.get(self.name, np.ones((self.count(view), 1), bool))
        if self.follows is None:
            return view.acts, mask
        if not self.rows:
            return columns[self.follows] > 0, mask
        picked = columns[self.follows][..., None] == np.arange(len(self.rows))
        row = (picked * np.array(self.rows, np.int32)).sum(axis=-1)
        if self.name in view.masks:
            mask = mask & (row[..., None, None, :] == np.arange(mask.shape[-3])[:, None, None])
            mask = mask.any(axis=-3)
        return view.acts & (row >= 0), mask


class Occupancy(NamedTuple):
    """How full an env's views are at most, in nearly every large batch.

    Training then runs the network on that many rows. A fuller batch only takes longer. The env
    must mask every candidate that is absent, and have no `cell` head.
    """

    entities: float  # The share of the N entities that are present.
    slots: float  # The share of the S slots that act.
    most: int | None = None  # No view ever has more entities present. Attention skips the rest.


@dataclass(frozen=True)
class Spec:
    """What is fixed about an env: its players, its features' names and its action space."""

    game: str  # A policy can play in every env that has this `game` and `version`.
    version: int  # It rises when features or actions change meaning.
    players: int  # P: the most that a game can have.
    views: int  # V: 1 if all players share an observation, or P if each has its own.
    entity_features: tuple[str, ...]  # The last axis of `Observation.entities`.
    seat_features: tuple[str, ...]  # The last axis of `Observation.seats`.
    pair_features: tuple[str, ...]  # The last axis of `Observation.pairs`.
    heads: tuple[Head, ...]  # The action space of one slot.
    rewards: tuple[str, ...]  # The last axis of `Outcome.reward`. The learner adds them up.
    bots: tuple[str, ...] = ()  # Built-in agents. Commands use the last as their yardstick.
    player_counts: tuple[int, ...] = (2,)  # The numbers of players that a game may start with.
    grid_features: tuple[str, ...] = ()  # The channels of `Observation.grid`.
    crop_features: tuple[str, ...] = ()  # The channels of `Observation.crop`.
    secret_features: tuple[str, ...] = ()  # The last axis of `Observation.secrets`.
    builds: tuple[str, ...] = ()  # What `Outcome.built` counts from 1. Goals are made of these.
    situations: tuple[str, ...] = ()  # What `Observation.situation` counts. A goal may name some.
    tile_structures: tuple[str, ...] = ()  # What `Observation.tiles` counts from 1, if it is given.
    # Each seat's team, numbered from 0 as they first appear. By default, each plays for itself.
    # Teammates end together, and share a place. So one that is out stays seated, and does not act.
    teams: tuple[int, ...] = ()
    winners: bool = True  # False for a game of one side that has only rewards, and no way to win.
    # Builds that answer the opponent, such as defences. A goal's set neither asks for them nor
    # counts them against a player, unless it is written to name them.
    responsive: tuple[str, ...] = ()

    @property
    def team_of(self) -> np.ndarray:
        """int [P]"""
        return np.array(self.teams or range(self.players))

    @property
    def rivals(self) -> np.ndarray:
        """bool [P]: the seats that play against the first, which an opponent may hold."""
        return self.team_of > 0

    @property
    def solo(self) -> bool:
        """Whether all play on one side, against the env itself."""
        return not self.rivals.any()

    def sides(self, players: int) -> tuple[int, ...]:
        """The team of each seat, in a game of so many players."""
        return tuple(self.team_of[:players].tolist())

    @property
    def opponents(self) -> list[str]:
        """The bots that are worth playing against."""
        return [bot for bot in self.bots if bot != "random"]


class Observation(NamedTuple):
    """The views of a batch of games. Every field leads with [B, V]."""

    first: jax.Array  # bool: episode start, at which a policy clears its memory
    entities: jax.Array  # float32 [N, features]: units, buildings and so on, padded to N
    present: jax.Array  # bool [N]: entity mask, false for padding
    owner: jax.Array  # int32 [N]: each entity's seat in this view, or -1
    seats: jax.Array  # float32 [Q, features]: each player's own features
    seated: jax.Array  # bool [Q]: alive mask. A new game fills the lowest seats.
    acts: jax.Array  # bool [S]: the slot acts now; its entity is present, with a seated owner
    candidates: jax.Array  # int32 [K, S]: distinct entities for a pointer to choose among
    pairs: jax.Array  # float32 [K, S, features]: each slot with each of its candidates
    masks: dict[str, jax.Array]  # bool [options, S] or [rows, options, S], by head; default: all
    # uint8 [rows, columns, features], where 255 stands for 1: the whole map, of any size.
    # The first feature is 0 exactly where it is padded.
    grid: jax.Array | None = None
    crop: jax.Array | None = None  # A close-up in the format of `grid`; sides are multiples of 8.
    secrets: jax.Array | None = None  # float32 [Q, features]: privileged, for the critic alone
    goal: jax.Array | None = None  # float32 [Q, features]: added by `GoalWrapper`, not by a game
    tiles: jax.Array | None = None  # uint16 [rows, columns]: `grid`, finer; see `rtsjax.tiles`
    waiting: jax.Array | None = None  # bool: this is not the view's turn, so its memory stays
    situation: jax.Array | None = None  # int32 [Q]: such as the map and match-up; fixed for a game


class Outcome(NamedTuple):
    """What one step did.

    The step that ends a game returns its final observation. The next step ignores the action,
    starts a new game and is not `valid` for anyone.
    """

    reward: jax.Array  # float32 [B, P, len(spec.rewards)]
    valid: jax.Array  # bool [B, P]: the player was seated before this step, even as a bot
    terminated: jax.Array  # bool [B, P]: the rules ended the game for this valid player
    place: jax.Array  # int32 [B, P]: rank from 1, counting a game's own AIs; final if terminated
    truncated: jax.Array  # bool [B]: cut off from outside; the future still has value
    done: jax.Array  # bool [B]: the game is over, for either reason
    # int32 [B] or [B, P]: counts of events, the game's or each player's, to be summed and logged.
    # `evaluate` gives each agent the counts of its seats, and warns of any `*_overflow`.
    stats: dict[str, jax.Array]
    built: jax.Array | None = None  # int32 [B, P]: 1 + the place in `spec.builds` of a build, or 0
    built_at: jax.Array | None = None  # float32 [B, P, 2]: its x and y, if a goal should hold them
    # float32 [B, P]: how long the step took, in the unit that `algo.gamma` is for. By default, 1.
    elapsed: jax.Array | None = None

    @property
    def fault(self) -> jax.Array:
        """bool [B]: the engine lost this game. It is `truncated`, and the step is nobody's."""
        return self.done & ~self.valid.any(axis=-1)


class Settings(NamedTuple):
    """What the caller chooses for each game. It is traced, so new values compile nothing."""

    levels: Tree  # results of `Env.level`, stacked; shared by all games
    level: jax.Array  # int32 [B]: the level of the next game, or -1 for a random one
    players: jax.Array  # int32 [B]: the next game's player count, or 0 for the env's own mix
    play_out: jax.Array  # int32 [B]: 1 plays to the end, 0 stops once decided, -1 the env's mix
    bots: jax.Array | None = None  # int32 [B, P]: an index into `spec.bots`, or -1 for the action
    goal: jax.Array | None = None  # int32 [B, P]: for `GoalWrapper`; a goal's number, or -1 for any
    idle: jax.Array | None = None  # bool [B]: nobody reads this game any more; an engine may stop
    moves: Tree = None  # From a game's own wrapper: further moves, in the game's own terms.
    scored: jax.Array | None = None  # bool [B]: its result is counted, so it is not cut undecided


class Shown(NamedTuple):
    """A demonstration step, for imitation: NumPy arrays, without the axis of games."""

    observation: Observation  # A slot whose move no action can express is not among its `acts`.
    action: np.ndarray  # int32 [V, S, columns]
    outcome: Outcome
    moves: np.ndarray  # int32 [P]: the moves that each player made, in the game's own terms
    inexpressible: np.ndarray  # int32 [P]: how many of each player's moves `action` lacks

    @classmethod
    def of_action(cls, view: Observation, action: np.ndarray, outcome: Outcome) -> Self:
        """A step whose moves are exactly those of `action`."""
        moves = count_moves(view, action)
        return cls(view, action, outcome, moves=moves, inexpressible=0 * moves)

    def legal(self, heads: Sequence[Head]) -> "Shown":
        """Without the slots whose action the policy could not take. Their moves are counted."""
        view: Any = self.observation
        columns = split_action(heads, view, self.action)
        fits = np.array(view.acts)
        for head in heads:
            used, mask = head.allows(view, columns)
            named = head.offers(view, columns[head.name])
            fits &= ~used | (named.any(axis=-2) & ~(named & ~mask).any(axis=-2))
        lacking = self.inexpressible + count_moves(view, self.action * ~fits[..., None])
        action = self.action * fits[..., None]
        return Shown(view._replace(acts=fits), action, self.outcome, self.moves, lacking)


def action_shape(heads: Sequence[Head], view: Observation) -> tuple[int, ...]:
    return (*view.acts.shape, sum(head.width(view) for head in heads))


def split_action(heads: Sequence[Head], view: Observation, action: Any) -> dict[str, Any]:
    """Each head's part of an array in the action's shape: [..., S], or a subset's [..., K, S]."""
    parts, first = {}, 0
    for head in heads:
        own = action[..., first : first + head.width(view)]
        first += head.width(view)
        parts[head.name] = own.mT if head.kind == "subset" else own[..., 0]
    return parts


def join_action(heads: Sequence[Head], parts: Mapping[str, Any]) -> Any:
    own = [parts[h.name].mT if h.kind == "subset" else parts[h.name][..., None] for h in heads]
    return own[0].__array_namespace__().concat(own, axis=-1)


def count_moves(view: Observation, action: np.ndarray) -> np.ndarray:
    """int32 [P]: each player's slots whose `action` [V, S, columns] is not all 0."""
    seats = np.asarray(view.owner)[:, : action.shape[1], None] == np.arange(view.seated.shape[-1])
    return (seats & action.any(axis=-1, keepdims=True)).sum(axis=1, dtype=np.int32).ravel()


class Env(ABC):
    """A batch of games. Keys, and every leaf of the state, lead with B.

    A game is a dataclass that extends this class. Its fields are the keys of the `env` config.
    """

    spec: Spec
    state_version = 1  # It rises when the state changes, in its fields or in their meaning.
    # Settings that are newer than some stored runs, at the values that give those runs' game.
    former_settings = MappingProxyType[str, Any]({})
    head_settings: tuple[str, ...] = ()  # Those that decide its heads. `init` brings its own.
    WITHOUT_TOOLS = "An env provides them with `tools()`: see `rtsjax.tools.Tools`."

    @abstractmethod
    def reset(self, keys: jax.Array, settings: Settings) -> tuple[Tree, Observation]: ...

    @abstractmethod
    def step(
        self, state: Tree, action: jax.Array, keys: jax.Array, settings: Settings
    ) -> tuple[Tree, Observation, Outcome]:
        """Advance every game. `action` is int32 [B, V, S, columns]: see `Head`."""

    def level(self, seed: int) -> Tree:
        """Make, on the host, the NumPy arrays that one game starts from, such as its map.

        Their shapes may not depend on the seed.
        """
        return np.int32(seed % 2**31)

    def migrate(self, state: Tree, version: int) -> Tree | None:
        """Bring stored games of an earlier `state_version` to this one. With None, they start anew.

        `state` is nested dicts and lists of NumPy arrays, by the names that the fields had then.
        Return it under today's names. The caller casts it to today's dtypes.
        """
        return None

    def bot_names(self) -> tuple[str, ...]:
        """`spec.bots`, for an env that knows them before it knows the rest of its spec."""
        return self.spec.bots

    def settle(self, earlier: Mapping[str, Any]) -> dict[str, Any]:
        """Fill in the settings that the engine decides, and return them for a run to store.

        `earlier` are the settings of the run that is resumed or built on, which come first.
        """
        return {}

    def seating(self, players: int) -> "Env":
        """The env for matches of so many agents, if its usual spec has too few seats."""
        return self

    def table_sizes(self) -> dict[int, float]:
        """The share of each player count in its own mix of games. A run is scored on that mix."""
        return dict.fromkeys(self.spec.player_counts, 1 / len(self.spec.player_counts))

    def at_once(self, usual: int) -> int:
        """The batch size of an evaluation."""
        return usual

    def block(self) -> int | None:
        """How many games fit a CPU's cache, if a rollout may play a batch in such parts."""
        return None

    def overlapping_groups(self, games: int) -> int:
        """In how many groups a rollout plays a device's `games`, if a step waits for engines."""
        return 1

    def without_bots(self) -> "Env":
        """The env for games in which no bot ever drives a seat, if that one is faster."""
        return self

    def occupancy(self) -> Occupancy | None:
        """How full its views are, if they are mostly padding."""
        return None

    def moves(self, state: Tree) -> Tree:
        """What every seat did in the step that led to `state`, in the game's own terms."""
        return None

    def translate(self, before: Tree, after: Tree) -> jax.Array:
        """The action nearest to what was done between two states, so that bots can be imitated.

        A slot's first column is -1 if no action is near. Masks are checked by the caller.
        """
        raise UserError(
            f"{self.spec.game} cannot turn its bots' orders into actions: see `Env.translate`. "
            "Set data to a policy or to replays."
        )

    def known(self, state: Tree) -> Tree:
        """The part of a state that every player knows, for `imagine`."""
        return state

    def imagine(self, known: Tree, action: jax.Array) -> tuple[Tree, Observation, Outcome]:
        """`step` as a player could work it out, without chance, bots or resets. Search needs it."""
        raise NotImplementedError

    def tools(self) -> Any:
        """Its replay format, viewer and so on, or None: see `rtsjax.tools.Tools`."""
        return None

    def select(self, batch: int) -> None:
        """Say which batch of games the next calls are about. Engines are kept for each."""

    def check(self) -> None:
        """Raise an `EngineError` if the game's engine is missing, or has failed for good."""

    def close(self) -> None:
        """End the engines and their games. They start again if they are needed."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def of_the_game(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in LOCAL_KEYS}


def cluster_address(settings: Mapping[str, Any]) -> str | None:
    engines = settings.get("engines")
    return engines.get("ray") if isinstance(engines, Mapping) else None


def off_cluster(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Without their Ray cluster, if they name one. What a run has stored never contacts it."""
    if not cluster_address(settings):
        return dict(settings)
    engines = {key: value for key, value in settings["engines"].items() if key not in CLUSTER_KEYS}
    return {**settings, "engines": engines}


def named_leaves(tree: Tree, separator: str = ".") -> dict[str, Any]:
    """By path, as in `masks.target`, in the order of `jax.tree.leaves`."""
    leaves = jax.tree.leaves_with_path(tree)
    return {keystr(path, simple=True, separator=separator): leaf for path, leaf in leaves}


def stack_levels(levels: list[Tree]) -> Tree:
    """Smaller arrays are padded with zeros, at the end of each axis."""

    def stack(*leaves: np.ndarray) -> np.ndarray:
        shape = np.max([np.shape(leaf) for leaf in leaves], axis=0).astype(int)
        stacked = np.zeros((len(leaves), *shape), np.asarray(leaves[0]).dtype)
        for number, leaf in enumerate(leaves):
            stacked[(slice(number, number + 1), *map(slice, np.shape(leaf)))] = leaf
        return stacked

    return jax.tree.map(stack, *levels)


def training_settings(levels: Tree, games: int) -> Settings:
    """Leave every choice to the env."""
    zeros = jnp.zeros(games, jnp.int32)
    return Settings(levels, level=zeros - 1, players=zeros, play_out=zeros - 1)


def observation_shapes(env: Env) -> Observation:
    """The shapes and dtypes of an observation, for a batch of one game. JAX does not start."""

    def first(levels: Tree) -> Observation:
        return env.reset(jax.random.key(0)[None], training_settings(levels, 1))[1]

    return jax.eval_shape(first, stack_levels([env.level(0)]))


def slot_players(observation: Observation) -> jax.Array:
    """bool [..., V, S, Q]: the seat that each slot is deciding for, if any."""
    owner = observation.owner[..., : observation.acts.shape[-1], None]
    return observation.acts[..., None] & (owner == jnp.arange(observation.seated.shape[-1]))


def to_slots(values: jax.Array, observation: Observation) -> jax.Array:
    """Give each slot its player's value: [..., P] to [..., V, S]. Idle slots get zero."""
    values = values.reshape(observation.seated.shape)[..., None, :]
    return jnp.where(slot_players(observation), values, 0).sum(axis=-1).astype(values.dtype)


def to_players(values: jax.Array, observation: Observation) -> jax.Array:
    """Sum over each player's slots: [..., V, S] to [..., P]."""
    total = jnp.where(slot_players(observation), values[..., None], 0).sum(axis=-2)
    return total.reshape(*total.shape[:-2], -1)
