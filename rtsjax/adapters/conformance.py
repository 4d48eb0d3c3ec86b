"""Tests an env against the contract in `rtsjax.env`."""

import itertools
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from rtsjax import env as contract
from rtsjax import tiles
from rtsjax.base.errors import UserError, check
from rtsjax.env import Env, Observation, Outcome, Settings, Spec, Tree, named_leaves
from rtsjax.runtime.devices import draw_keys

from .actions import random_options, to_action

LEVELS = 3


class _Breach(Exception):
    pass


class _StepDigest(NamedTuple):
    """What is kept of a step, to compare it with a replay. Arrays are [B]."""

    digests: dict[str, np.ndarray]  # A checksum of each field.
    restarting: np.ndarray  # The step before was `done`.
    fault: np.ndarray


def check_env(env: Env | contract.SingleGame, games: int, max_steps: int, seed: int) -> None:
    check("games", games, 1)
    check("max_steps", max_steps, 1)
    check("seed", seed, 0)
    if not isinstance(env := contract.as_env(env), Env):
        raise UserError(f"check_env takes an Env, a SingleGame or an env's name, not {env!r}.")
    env.check()
    try:
        _check_spec(env.spec)
        batches = list(_batches(env.spec, _levels(env, seed), games))
        checker = _Checker(env, max_steps)
        checker.check_types(batches[0])
        for number, settings in enumerate(batches):
            checker.check_play(settings, [seed, number])
    except _Breach as breach:
        message = f"{type(env).__name__} breaks the env contract: {breach}."
        raise UserError(message) from breach.__cause__


def _need(holds: Any, rule: str) -> None:
    if not holds:
        raise _Breach(rule)


def _check_spec(spec: Spec) -> None:
    _need(spec.views > 0 and spec.players % spec.views == 0, "spec.views must divide spec.players")
    counts, possible = set(spec.player_counts), set(range(1, spec.players + 1))
    _need(counts and counts <= possible, "spec.player_counts must be from 1 to spec.players")
    in_order = [*dict.fromkeys(spec.teams)] == [*range(len(set(spec.teams)))]
    numbered = len(spec.teams) in (0, spec.players) and in_order
    _need(numbered, "spec.teams must number each seat's team, from 0 as they first appear")
    _need(spec.winners or spec.solo, "spec.winners may be false only in a game of one side")
    names = [head.name for head in spec.heads]
    subsets = [head.name for head in spec.heads if head.kind == "subset"]
    _need(0 < len(names) == len(set(names)), "spec.heads must have distinct names")
    for index, head in enumerate(spec.heads):
        name = f"head {head.name}"
        sound = {"pointer": 1, "choice": head.options, "subset": 1, "cell": spec.grid_features}
        kinds = "a pointer, a choice with options, a subset, or a cell of a grid"
        _need(sound.get(head.kind), f"{name} must be {kinds}")
        _need(head.follows in (None, *names[:index]), f"{name} must follow an earlier head")
        _need(head.follows not in subsets, f"{name} may not follow a subset")
        if head.rows:
            options = spec.heads[names.index(head.follows)].options if head.follows else ()
            _need(len(head.rows) == len(options), f"{name} needs a row for each option it follows")
        plain = head.kind == "subset" and head.picks > 1 and not head.prior
        _need(plain or not head.picks, f"{name} needs 2 picks or more, as a subset with no prior")
        _need(len(head.hints) <= len(spec.pair_features), f"{name} has more hints than features")


def _levels(env: Env, seed: int) -> Tree:
    levels = [env.level(seed + offset) for offset in range(LEVELS)]
    first, *others = ({"level": jax.tree.map(np.asarray, level)} for level in levels)
    for other in others:
        _same_types(first, other, "one seed", "another")
    again = jax.tree.map(np.array_equal, levels[0], env.level(seed))
    _need(jax.tree.all(again), "level() must give the same level for the same seed")
    return contract.stack_levels(levels)


def _batches(spec: Spec, levels: Tree, games: int) -> Iterator[Settings]:
    """Every player count and the env's own mix, with no bot and with each bot in one seat."""
    pairs = itertools.product(range(-1, len(spec.bots)), (*spec.player_counts, 0))
    cases = np.array(list(pairs), np.int32)
    for first in range(0, len(cases), games):
        number = np.arange(first, first + games, dtype=np.int32)
        bot, players = cases[number % len(cases)].T
        seat = np.arange(spec.players) == number[:, None] % min(spec.player_counts)
        bots = np.where(seat, bot[:, None], -1)
        level, play_out = number % (LEVELS + 1) - 1, number // 2 % 3 - 1
        yield Settings(*jax.device_put((levels, level, players, play_out, bots)))


class _Checker:
    """Compiles `reset` and `step` once each. It never steps a state twice, as engines cannot."""

    def __init__(self, env: Env, max_steps: int) -> None:
        self.env = env
        self.spec = env.spec
        self.max_steps = max_steps
        self.reset, self.step = jax.jit(env.reset), jax.jit(env.step)

    def check_types(self, settings: Settings) -> None:
        """Only traces. Training passes no bots, and matches do."""
        games = len(settings.level)
        keys = draw_keys(np.random.default_rng(0), games)
        for given in (settings, settings._replace(bots=None)):
            state, view = _trace("reset", self.reset, 2, keys, given)
            for name, leaf in named_leaves({"state": state}).items():
                _need(leaf.shape[:1] == (games,), f"{name} must lead with the axis of games")
            _check_observation_types(self.spec, view, games)
            action = np.zeros(contract.action_shape(self.spec.heads, view), np.int32)
            after, seen, outcome = _trace("step", self.step, 3, state, action, keys, given)
            before = {"state": state, "observation": view}
            _same_types(before, {"state": after, "observation": seen}, "reset", "step")
            _check_outcome_types(self.spec, outcome, games)

    def check_play(self, settings: Settings, seed: list[int]) -> None:
        played = list(self._play(settings, seed, perturb=False))
        for perturb in (False, True):
            lost = np.zeros(len(settings.level), bool)
            replay = self._play(settings, seed, perturb)
            for number, (one, other) in enumerate(zip(played, replay, strict=False)):
                lost |= one.fault | other.fault
                for name, digest in one.digests.items():
                    same = lost | (digest == other.digests[name])
                    if not perturb:
                        rule = f"the same keys and actions must give the same {name}"
                        _each(number, same, rule)
                    elif not name.startswith("outcome.stats"):
                        rule = f"must ignore the action, but it changed {name}"
                        _each(number, same | ~one.restarting, f"the step after `done` {rule}")
                        _each(number, same, f"a bot's seat {rule}")

    def _play(self, settings: Settings, seed: list[int], perturb: bool) -> Iterator[_StepDigest]:
        """Until every game has ended and begun anew. `perturb` changes what must be ignored."""
        spec = self.spec
        games = len(settings.level)
        rng = np.random.default_rng(seed)
        state, view = self.reset(draw_keys(rng, games), settings)
        view = jax.device_get(view)
        self.env.check()
        done = ended = renewed = np.zeros(games, bool)
        _check_finite(0, {"observation": view})
        _check_opening(0, spec, view, np.asarray(settings.players), ~done)
        _check_view(0, spec, view, ~done)
        yield _StepDigest(_digests({"observation": view}), done, done)

        players = np.roll(settings.players, 1)  # For the next games, not for those under way.
        settings = settings._replace(players=jax.device_put(players))
        for number in range(1, self.max_steps + 2):
            options, others = random_options(spec, view, rng), random_options(spec, view, rng)
            if perturb:
                by_bot = contract.to_slots(np.asarray(settings.bots) >= 0, view)  # type: ignore[arg-type]
                options = np.where((by_bot | done[:, None, None])[..., None], others, options)
            action = to_action(spec, view, options)
            seated = _seated(view)
            state, *results = self.step(state, action, draw_keys(rng, games), settings)
            view, outcome = jax.device_get(results)
            if outcome.fault.any():
                self.env.check()
            returned = {"observation": view, "outcome": outcome}
            _check_finite(number, returned)
            _check_ending(number, view, outcome, seated, done)
            _check_teams(number, spec, outcome)
            _check_opening(number, spec, view, players, done & ~outcome.done)
            _check_view(number, spec, view, ~outcome.fault)
            yield _StepDigest(_digests(returned), done, outcome.fault)
            if renewed.all():
                return
            renewed = renewed | (ended & done)
            done = outcome.done
            ended = ended | (done & ~outcome.fault)
        advice = "Shorten its games, or raise max_steps"
        _need(renewed.all(), f"a game did not end in {self.max_steps} steps. {advice}")


def _trace(name: str, function: Callable, count: int, *arguments: Tree) -> tuple:
    try:
        results = function.eval_shape(*arguments)  # type: ignore[attr-defined]
    except UserError:
        raise
    except Exception as error:
        said = str(error).partition("\n")[0].rstrip(".")
        raise _Breach(f"{name}() fails under jit with {type(error).__name__}: {said}") from error
    _need(type(results) is tuple and len(results) == count, f"{name}() must return {count} values")
    return results


def _same_types(one: Tree, other: Tree, first: str, second: str) -> None:
    """Any difference, even in weak typing, would make `jit` trace again."""
    ones = named_leaves(jax.tree.map(_describe, one))
    others = named_leaves(jax.tree.map(_describe, other))
    for name in ones | others:
        was, now = ones.get(name, "missing"), others.get(name, "missing")
        found = f"{was} from {first} and {now} from {second}"
        _need(was == now, f"{name} must keep its type, but is {found}")
    structures = {jax.tree.structure(one), jax.tree.structure(other)}
    _need(len(structures) == 1, f"{first} and {second} must give the same pytree structure")


def _describe(leaf: Any) -> str:
    return f"{'weak ' * getattr(leaf, 'weak_type', False)}{leaf.dtype}{list(leaf.shape)}"


def _check_observation_types(spec: Spec, view: Observation, games: int) -> None:
    _need(isinstance(view, Observation), "reset() must return a state and an Observation")
    for name, rank in (("present", 3), ("acts", 3), ("candidates", 4)):
        holds = getattr(getattr(view, name), "ndim", None) == rank
        _need(holds, f"observation.{name} must have {rank} axes, of which the first are [B, V]")
    n, s, k = view.present.shape[2], view.acts.shape[2], view.candidates.shape[2]
    q = spec.players // spec.views
    heads = {head.name: head for head in spec.heads}
    _need(s <= n, "there must be no more slots than entities")
    by_head = isinstance(view.masks, dict) and set(view.masks) <= set(heads)
    _need(by_head, "observation.masks must be a dict whose keys are names of heads")
    expected: dict[str, tuple] = {
        "first": ("bool",),
        "entities": ("float32", n, len(spec.entity_features)),
        "present": ("bool", n),
        "owner": ("int32", n),
        "seats": ("float32", q, len(spec.seat_features)),
        "seated": ("bool", q),
        "acts": ("bool", s),
        "candidates": ("int32", k, s),
        "pairs": ("float32", k, s, len(spec.pair_features)),
    }
    for name, planes in (("grid", spec.grid_features), ("crop", spec.crop_features)):
        image = getattr(view, name)
        _need((image is None) != bool(planes), f"observation.{name} goes with spec.{name}_features")
        if planes:
            expected[name] = ("uint8", *image.shape[2:4], len(planes))
    if spec.tile_structures or view.tiles is not None:
        rule = f"observation.tiles needs a grid, and 1 to {tiles.KINDS - 1} spec.tile_structures"
        _need("grid" in expected and 0 < len(spec.tile_structures) < tiles.KINDS, rule)
        expected["tiles"] = ("uint16", *(tiles.BLOCK * side for side in expected["grid"][1:3]))
    if spec.secret_features or view.secrets is not None:
        expected["secrets"] = ("float32", q, len(spec.secret_features))
    if view.waiting is not None:
        expected["waiting"] = ("bool",)
    if spec.situations or view.situation is not None:
        expected["situation"] = ("int32", q)
    for name in view.masks:
        table = [max(heads[name].rows) + 1] if heads[name].rows else []
        expected[f"masks.{name}"] = ("bool", *table, heads[name].count(view), s)
    _check_arrays("observation", view, (games, spec.views), expected)


def _check_outcome_types(spec: Spec, outcome: Outcome, games: int) -> None:
    _need(isinstance(outcome, Outcome), "step() must return an Outcome last")
    _need(isinstance(outcome.stats, dict), "outcome.stats must be a dict")
    expected: dict[str, tuple] = {
        "reward": ("float32", spec.players, len(spec.rewards)),
        "valid": ("bool", spec.players),
        "terminated": ("bool", spec.players),
        "place": ("int32", spec.players),
        "truncated": ("bool",),
        "done": ("bool",),
    }
    for name, count in outcome.stats.items():
        expected[f"stats.{name}"] = ("int32", spec.players) if np.ndim(count) > 1 else ("int32",)
    if spec.builds or outcome.built is not None:
        expected["built"] = ("int32", spec.players)
    if outcome.built_at is not None:
        expected["built_at"] = ("float32", spec.players, 2)
    if outcome.elapsed is not None:
        expected["elapsed"] = ("float32", spec.players)
    _check_arrays("outcome", outcome, (games,), expected)


def _check_arrays(record: str, tree: Tree, lead: tuple, expected: dict[str, tuple]) -> None:
    leaves = named_leaves(tree)
    for name, (dtype, *shape) in expected.items():
        wanted = f"{dtype}{[*lead, *shape]}"
        found = _describe(leaves[name]).removeprefix("weak ") if name in leaves else "missing"
        _need(found == wanted, f"{record}.{name} must be {wanted}, not {found}")


def _each(step: int, holds: Any, rule: str) -> None:
    """`holds` leads with the axis of games."""
    if not np.all(holds):
        when = f"step {step}" if step else "reset"
        raise _Breach(f"{rule} (game {np.argwhere(~holds)[0, 0]}, {when})")


def _check_finite(step: int, tree: Tree) -> None:
    for name, leaf in named_leaves(tree).items():
        _each(step, np.isfinite(leaf), f"{name} must be finite")


def _check_opening(
    step: int, spec: Spec, view: Observation, players: np.ndarray, new: np.ndarray
) -> None:
    seated = _seated(view)
    count = seated.sum(axis=1)
    asked = np.where(players > 0, count == players, np.isin(count, spec.player_counts))
    in_order = (seated == (np.arange(spec.players) < count[:, None])).all(axis=1)
    _each(step, ~new | view.first.all(axis=1), "`first` must be true when a game begins")
    _each(step, ~new | asked, "a new game must seat settings.players, or one of spec.player_counts")
    _each(step, ~new | in_order, "a new game must fill the lowest seats")


def _check_view(step: int, spec: Spec, view: Observation, real: np.ndarray) -> None:
    """Games that are not `real` were lost by their engine, and may show anything."""
    entities, seats, slots = view.present.shape[-1], view.seated.shape[-1], view.acts.shape[-1]

    def need(holds: Any, rule: str) -> None:
        _each(step, ~real | holds.reshape(len(real), -1).all(axis=1), rule)

    need((view.owner >= -1) & (view.owner < seats), f"owner must be from -1 to {seats - 1}")
    in_range = (view.candidates >= 0) & (view.candidates < entities)
    need(in_range, f"candidates must be from 0 to {entities - 1}")
    distinct = np.diff(np.sort(view.candidates, axis=-2), axis=-2).all(axis=-2)
    need(~view.acts | distinct, "the candidates of a slot that acts must be distinct")
    need(~view.acts | view.present[..., :slots], "a slot that acts must be present")
    owned = (contract.slot_players(view) & view.seated[..., None, :]).any(axis=-1)
    need(~view.acts | owned, "a slot that acts must have an owner who is seated")
    reached: dict[str, Any] = {}  # The options that each head can come to pick.
    for head in spec.heads:
        cases = [(view.acts, 0)]
        if head.follows:
            open_ = reached[head.follows]
            cases = [(open_[..., option, :], option) for option in range(len(head.rows))]
            cases = cases or [(open_[..., 1:, :].any(axis=-2), 1)]
        reached[head.name] = False
        for possible, option in cases:
            used, mask = head.allows(view, {head.follows or "": np.full(possible.shape, option)})
            used = used & possible
            need(~used | mask.any(axis=-2), f"a slot that acts must have a legal {head.name}")
            reached[head.name] |= used[..., None, :] & mask


def _check_ending(
    step: int, view: Observation, outcome: Outcome, seated: np.ndarray, restarting: np.ndarray
) -> None:
    """`seated` is from before the step, and `restarting` is the `done` of the step before."""
    valid, terminated, done, fault = outcome.valid, outcome.terminated, outcome.done, outcome.fault
    left = valid & ~terminated
    going_on = ~restarting & ~done
    played = ~restarting & ~fault
    rules = {
        "the step after `done` must not be valid for anyone": ~restarting | ~valid.any(axis=1),
        "a step that is `done` and valid for nobody must be truncated": ~fault | outcome.truncated,
        "`valid` must be the players who were seated": ~played | (valid == seated).all(axis=1),
        "only a player who is valid may be terminated": ~terminated | valid,
        "a truncated game must be `done`": ~outcome.truncated | done,
        "a game that is `done` must be truncated, or terminated for all its players": (
            ~done | outcome.truncated | ~left.any(axis=1)
        ),
        "a game with no player left must be `done`": ~going_on | left.any(axis=1),
        "`seated` must be the players who are not terminated": (
            ~going_on | (_seated(view) == left).all(axis=1)
        ),
        "a terminated player's place must be 1 or more": ~terminated | (outcome.place >= 1),
        "`first` must be false once a game has begun": ~played | ~view.first.any(axis=1),
    }
    for rule, holds in rules.items():
        _each(step, holds, rule)


def _check_teams(step: int, spec: Spec, outcome: Outcome) -> None:
    teammates = (spec.team_of == spec.team_of[:, None]) & outcome.valid[:, None, :]
    ending = np.where(outcome.terminated, outcome.place, 0)
    alike = ~(teammates & outcome.valid[..., None]) | (ending[:, None, :] == ending[..., None])
    _each(step, alike, "teammates must be terminated together, and in one place")


def _seated(view: Observation) -> np.ndarray:
    return np.asarray(view.seated).reshape(len(view.seated), -1)


def _digests(tree: Tree) -> dict[str, np.ndarray]:
    leaves = named_leaves(tree).items()
    return {name: np.array([zlib.crc32(game.tobytes()) for game in leaf]) for name, leaf in leaves}
