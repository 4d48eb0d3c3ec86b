"""The rules of one game, and the env that plays a batch of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.base.errors import UserError
from rtsjax.runtime import ops

from .columns import Named, columns
from .contract import Env, Head, Observation, Outcome, Settings, Spec, Tree, named_leaves

Bot = Callable[[Tree, jax.Array, jax.Array], Any]  # From a state, a player and a key to an action.
RANDOM = "random"  # The bot that every such game has.


class View(NamedTuple):
    """What one player sees. Features are an array, or a dict of arrays by name."""

    features: Named
    # bool [options]: what is legal. With several heads, a dict by their names. By default, all.
    # A pointer's mask has a flag for each of the first entities, which are its candidates.
    mask: Any = None
    acts: Any = True  # bool: false when it is not this player's turn, or it is out
    entities: Named | None = None  # Things in sight, such as units: each array leads with [N].
    present: jax.Array | None = None  # bool [N]: false for an entity that is unseen or gone
    secrets: Named | None = None  # Features for the critic alone.


class Turn(NamedTuple):
    """What one step did. A value is for each player [players], or one for all."""

    reward: Any  # float, or a dict of them by name
    terminated: Any  # bool, for all: the rules have ended the game
    truncated: Any = False  # bool, for all: it is cut off, and its future still has value
    # bool, read at the end. If nobody has won, one side has lost and several have drawn.
    # With None, the side with the largest return wins, and one side alone has just its return.
    won: Any = None


@dataclass
class SingleGame(ABC):
    """One game, as pure JAX functions. The fields of a subclass are the keys of its `env` config.

    A subclass gives `actions`: the names of its options, or several `choice` and `pointer` heads.
    An action is the number of an option or of an entity, or with heads a dict of those by name.
    A pointer that is unused, or has nothing to point at, is -1. With several players, `step` gets
    the actions of all, [players].
    """

    players: ClassVar[int] = 1
    teams: ClassVar[tuple[int, ...]] = ()  # As in `Spec`.
    actions: ClassVar[Sequence[str] | Sequence[Head]]
    version: ClassVar[int] = 1  # As in `Spec`.
    longest_game: ClassVar[int] = 10_000  # Steps, after which a game is truncated.

    @abstractmethod
    def init(self, key: jax.Array) -> Tree:
        """A new game: any pytree of arrays."""

    @abstractmethod
    def step(self, state: Tree, action: Any, key: jax.Array) -> tuple[Tree, Turn]: ...

    @abstractmethod
    def observe(self, state: Tree, player: jax.Array) -> View | Named:
        """That player's view, or just its features."""

    def bots(self) -> Mapping[str, Bot]:
        """Built-in agents, weakest first."""
        return {}

    def tools(self) -> Any:
        """Its replays and their page, such as `rtsjax.viewer.single_game.Replays`, or None."""
        return None

    @property
    def game_name(self) -> str:
        """A policy plays only the game that it was trained on. Subclasses of a game share it."""
        games = [each for each in type(self).__mro__ if SingleGame in each.__bases__]
        return games[0].__name__.lower()


class GameState(NamedTuple):
    game: Tree
    returns: jax.Array  # float32 [P]: each player's rewards so far
    steps: jax.Array  # int32
    action: jax.Array  # int32 [P, heads]: the last one, a bot's too, as the game got it
    done: jax.Array  # bool: the next step starts a new game
    first_key: jax.Array  # uint32: the data of the key that `init` got, for replays
    last_key: jax.Array  # uint32: likewise, of the last step's


class BatchedGame(Env):
    """Each player has a view of its own. In it, entity 0 is the player, and the only slot.

    The game's code always runs in JAX's 32-bit mode, so it is the same in training and matches.
    """

    def __init__(self, game: SingleGame) -> None:
        self.game = game

    @cached_property
    def spec(self) -> Spec:  # type: ignore[override]
        game = self.game
        found: dict[str, Any] = {}

        def trace(key: jax.Array) -> None:
            state = self.init_one(key)
            found.update(self._features(self._view(state.game, jnp.int32(0)))[0])
            _, turn = self._turn(state.game, state.action, key)
            winners = turn.won is not None or len(set(game.teams or range(game.players))) > 1
            found.update(rewards=self._rewards(turn)[0], winners=winners)

        with jax.enable_x64(False):
            jax.eval_shape(lambda: trace(jax.random.key(0)))
        return Spec(
            game=game.game_name,
            version=game.version,
            players=game.players,
            views=game.players,
            pair_features=(),
            heads=self._heads,
            bots=(RANDOM, *game.bots()),
            player_counts=(game.players,),
            teams=tuple(game.teams),
            **found,
        )

    def reset(self, keys: jax.Array, settings: Settings) -> tuple[GameState, Observation]:
        with jax.enable_x64(False):
            state = jax.vmap(self.init_one)(keys)
            return state, jax.vmap(self.observe_one)(state, ~state.done)

    def step(
        self, state: GameState, action: jax.Array, keys: jax.Array, settings: Settings
    ) -> tuple[GameState, Observation, Outcome]:
        with jax.enable_x64(False):
            with jax.named_scope("rules"):
                after, outcome = jax.vmap(self.step_one)(
                    state, action[:, :, 0], keys, settings.bots
                )
                after = ops.replace_where(state.done, after, jax.vmap(self.init_one), keys)
            with jax.named_scope("features"):
                return after, jax.vmap(self.observe_one)(after, state.done), outcome

    def translate(self, before: GameState, after: GameState) -> jax.Array:
        targets = jnp.where(after.action < 0, 0, after.action + 2)
        return jnp.where(self._pointers, targets, after.action)[:, :, None]

    def moves(self, state: GameState) -> GameState | None:
        return state if self.tools() else None

    def tools(self) -> Any:
        return self.game.tools()

    def check(self) -> None:
        self.spec  # noqa: B018  # Tracing the game shows what it lacks.

    @property
    def _name(self) -> str:
        return type(self.game).__name__

    @cached_property
    def _named_options(self) -> bool:
        if not (actions := getattr(self.game, "actions", ())) or isinstance(actions, int):
            raise UserError(f'{self._name} needs `actions`, such as ("left", "right").')
        return not isinstance(actions[0], Head)

    @cached_property
    def _heads(self) -> tuple[Head, ...]:
        actions: Any = getattr(self.game, "actions", ())
        if self._named_options:
            return (Head("action", "choice", tuple(map(str, actions))),)
        for head in actions:
            if head.kind not in ("choice", "pointer") or max(head.rows, default=0) > 0:
                problem = f"the head {head.name} is no choice or pointer with one mask"
                raise UserError(f"{self._name}: {problem}. Write this game as an `Env`.")
        return tuple(actions)

    @property
    def _pointers(self) -> jax.Array:
        """bool [heads]. The network's 0 points at nothing, and its 1 at the player itself."""
        return jnp.array([head.kind == "pointer" for head in self._heads])

    def init_one(self, key: jax.Array) -> GameState:
        game = jax.tree.map(_strongly_typed, self.game.init(key))
        returns = jnp.zeros(self.game.players, jnp.float32)
        action = jnp.zeros((self.game.players, len(self._heads)), jnp.int32)
        keys = dict.fromkeys(("first_key", "last_key"), jax.random.key_data(key))
        return GameState(game, returns, jnp.int32(0), action, done=jnp.bool_(False), **keys)

    def step_one(
        self, state: GameState, action: jax.Array, key: jax.Array, bots: jax.Array | None
    ) -> tuple[GameState, Outcome]:
        """`action` is [P, heads], as the network gives it."""
        action = jnp.where(self._pointers, jnp.maximum(action - 2, -1), action)
        if bots is not None:
            keys = jax.random.split(jax.random.fold_in(key, 1), len(bots))
            overrule = partial(self._overrule, state.game)
            action = jax.vmap(overrule)(jnp.arange(len(bots)), bots, action, keys)
        game, turn = self._turn(state.game, action, key)
        running = ~state.done
        valid = jnp.full(self.game.players, running)
        reward = jnp.where(running, self._rewards(turn)[1], 0)
        returns = state.returns + reward.sum(axis=-1)
        terminated = running & jnp.asarray(turn.terminated, bool).all()
        steps = state.steps + 1
        cut_off = jnp.asarray(turn.truncated, bool).all() | (steps >= self.game.longest_game)
        truncated = running & ~terminated & cut_off
        outcome = Outcome(
            reward=reward,
            valid=valid,
            terminated=valid & terminated,
            place=jnp.where(running, self._places(turn, returns), 1),
            truncated=truncated,
            done=terminated | truncated,
            stats={},
        )
        key_data = state.first_key, jax.random.key_data(key)
        return GameState(game, returns, steps, action, outcome.done, *key_data), outcome

    def _turn(self, state: Tree, action: jax.Array, key: jax.Array) -> tuple[Tree, Turn]:
        own = action[0] if self.game.players == 1 else action
        parts = {head.name: own[..., column] for column, head in enumerate(self._heads)}
        match self.game.step(state, own[..., 0] if self._named_options else parts, key):
            case after, Turn() as turn:
                return self._like(state, after), turn
        raise UserError(f"{self._name}.step must return a state and an rtsjax.env.Turn.")

    def _like(self, before: Tree, after: Tree) -> Tree:
        """`after`, in the types of `before`. Only a change of precision is made silently."""
        was, now = (named_leaves({"state": each}) for each in (before, after))
        for name in was | now:
            first, later = (_kind(leaves.get(name)) for leaves in (was, now))
            if first != later:
                found = f"{first} from init, and {later} from step"
                raise UserError(f"{self._name}: {name} must keep its type, but is {found}.")
        return jax.tree.map(lambda old, new: jnp.asarray(new).astype(old.dtype), before, after)

    def _rewards(self, turn: Turn) -> tuple[tuple[str, ...], jax.Array]:
        named = turn.reward if isinstance(turn.reward, Mapping) else {"reward": turn.reward}
        return columns(named, (self.game.players,), f"The reward of {self._name}")

    def _places(self, turn: Turn, returns: jax.Array) -> jax.Array:
        teams = self.spec.team_of
        teammates = teams == teams[:, None]
        if turn.won is None:
            means = (teammates * returns).sum(axis=1) / teammates.sum(axis=1)
            return 1 + (means > means[:, None]).sum(axis=1, dtype=jnp.int32)
        won = (teammates & jnp.asarray(turn.won, bool)).any(axis=1)
        drawn = ~won.any() & (not self.spec.solo)
        return 2 - (won | drawn).astype(jnp.int32)

    def _overrule(
        self, state: Tree, player: jax.Array, bot: jax.Array, action: jax.Array, key: jax.Array
    ) -> jax.Array:
        """One player's action [heads], or that of the bot in its seat."""
        choices = [action, self._random_action(state, player, key)]
        for play in self.game.bots().values():
            chosen = play(state, player, key)
            parts = [chosen] if self._named_options else [chosen[h.name] for h in self._heads]
            choices.append(jnp.array(parts, jnp.int32))
        return jnp.stack(choices)[1 + bot]

    def _random_action(self, state: Tree, player: jax.Array, key: jax.Array) -> jax.Array:
        view = self._observation(state, player, first=jnp.bool_(False))
        parts: dict[str, jax.Array] = {}
        for head, own in zip(self._heads, jax.random.split(key, len(self._heads)), strict=True):
            used, mask = head.allows(view, parts)
            parts[head.name] = used * jax.random.categorical(own, jnp.where(mask[:, 0], 0, -1e9))
        return jnp.concatenate([parts[h.name] - (h.kind == "pointer") for h in self._heads])

    def _view(self, state: Tree, player: jax.Array) -> View:
        seen = self.game.observe(state, player)
        return seen if isinstance(seen, View) else View(seen)

    def _features(self, view: View) -> tuple[dict[str, tuple[str, ...]], dict[str, Any]]:
        """Their names for the `Spec`, and their arrays for the `Observation`."""
        source = f"{self._name}.observe"
        seat_names, seats = columns(view.features, (), source)
        entity_names, entities = seat_names, seats[None]
        if view.entities is not None:
            count = max(len(leaf) for leaf in jax.tree.leaves(view.entities) if jnp.ndim(leaf))
            names, others = columns(view.entities, (count,), source)
            entity_names = ("self", *names)
            entities = jnp.pad(others, ((1, 0), (1, 0))).at[0, 0].set(1)
        secret_names, secrets = columns({} if view.secrets is None else view.secrets, (), source)
        spec = {
            "entity_features": entity_names,
            "seat_features": seat_names,
            "secret_features": secret_names,
        }
        arrays = {"entities": entities, "seats": seats[None]}
        return spec, arrays | ({"secrets": secrets[None]} if secret_names else {})

    def observe_one(self, state: GameState, first: jax.Array) -> Observation:
        observation = partial(self._observation, state.game, first=first)
        return jax.vmap(observation)(jnp.arange(self.game.players))

    def _observation(self, state: Tree, player: jax.Array, first: jax.Array) -> Observation:
        view = self._view(state, player)
        features = self._features(view)[1]
        others = len(features["entities"]) - 1
        seen = jnp.ones(others, bool) if view.present is None else jnp.asarray(view.present, bool)
        masks = self._masks(view, seen)
        pointers = [len(masks[head.name]) - 1 for head in self._heads if head.kind == "pointer"]
        candidates = 1 + jnp.arange(max(pointers)) if pointers else jnp.zeros(1, jnp.int32)
        for head in self._heads:
            spare = len(candidates) + 1 - len(masks[head.name]) if head.kind == "pointer" else 0
            mask = jnp.pad(masks[head.name], (0, spare))[:, None]
            masks[head.name] = mask[None] if head.rows else mask
        present = jnp.append(True, seen)
        return Observation(
            first=first,
            present=present,
            owner=jnp.where(present, 0, -1).astype(jnp.int32),  # A seat pools what it owns.
            seated=jnp.ones(1, bool),
            acts=(jnp.asarray(view.acts, bool) & masks[self._heads[0].name].any())[None],
            candidates=candidates[:, None],
            pairs=jnp.zeros((len(candidates), 1, 0), jnp.float32),
            masks=masks,
            **features,
        )

    def _masks(self, view: View, seen: jax.Array) -> dict[str, jax.Array]:
        """bool [options] by head. A pointer picks nothing only where it has no candidate."""
        given = view.mask if isinstance(view.mask, Mapping) else {self._heads[0].name: view.mask}
        if unknown := given.keys() - {head.name for head in self._heads}:
            raise UserError(f"{self._name}.observe masks {min(unknown)}, which is not a head.")
        masks = {}
        for head in self._heads:
            count = len(head.options) if head.kind == "choice" else len(seen)
            mask = given.get(head.name)
            mask = jnp.ones(count, bool) if mask is None else jnp.asarray(mask, bool)
            shortest = count if head.kind == "choice" else 1
            if mask.ndim != 1 or not shortest <= len(mask) <= count:
                problem = f"the mask of {head.name} has the shape {list(mask.shape)}"
                things = "options" if head.kind == "choice" else "entities"
                raise UserError(f"{self._name}.observe: {problem}, for {count} {things}.")
            if head.kind == "pointer":
                mask &= seen[: len(mask)]
                mask = jnp.append(~mask.any(), mask)
            masks[head.name] = mask
        return masks


def as_env(game: Env | SingleGame) -> Env:
    return BatchedGame(game) if isinstance(game, SingleGame) else game


def _strongly_typed(leaf: Any) -> jax.Array:
    leaf = jnp.asarray(leaf)
    return leaf.astype(leaf.dtype)


def _kind(leaf: Any) -> str:
    if leaf is None:
        return "missing"
    leaf = jnp.asarray(leaf)
    return f"{str(leaf.dtype).removeprefix('u').rstrip('0123456789')}{list(leaf.shape)}"
