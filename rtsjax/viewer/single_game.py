"""Replays and a page for a `SingleGame`, from its drawing and its events."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import itemgetter
from pathlib import Path
from typing import Any, ClassVar

import jax
import numpy as np

from rtsjax.base.files import mentions
from rtsjax.env import BatchedGame, Env, Head, SingleGame, Tree, named_leaves, split_action
from rtsjax.nets import categorical
from rtsjax.policy import Policy

from . import state_records
from .page import replay_page
from .state_records import Record
from .story import Event, Player, Result, Story

OPTIONS = 5  # The likeliest that are kept of each head.


@dataclass(eq=False)
class Replays:
    """What a game's `tools` may return. A frame of its page is the game's state."""

    EVALUATION: ClassVar[Mapping[str, Any]] = {}
    SUFFIX: ClassVar[str] = ".json"

    game: SingleGame
    drawing: str  # JavaScript that calls `start`.
    size: tuple[float, float]  # As in `Story`.
    # What happened in the step from one state to the next, given both and the earlier one's time.
    events: Callable[[Tree, Tree, int], Iterable[Event]] = lambda before, after, time: ()
    # A state's figures by name, each [players] or one for all. Each player's return is added.
    curves: Callable[[Tree], Mapping[str, Any]] = lambda state: {}

    def save_replay(
        self, env: Env, path: Path, seed: int, names: Sequence[str], moves: Tree
    ) -> None:
        state_records.write(BatchedGame(self.game), path, names, moves)

    def recognises(self, path: Path) -> bool:
        return mentions(path, state_records.MARK) and mentions(path, self.game.game_name)

    def verify_replay(self, path: Path) -> str:
        return state_records.verify(state_records.read(self.game, path))

    def view_replays(self, paths: Sequence[Path], policy: Policy | None = None) -> str:
        records = (state_records.read(self.game, path) for path in paths)
        # The settings of a record may give it another size, and other events.
        stories = (record.env.tools().tell(record, policy) for record in records)
        return replay_page(self.drawing, stories, policy)

    def tell(self, record: Record, policy: Policy | None) -> Story:
        env, states = record.env, record.states
        times = range(len(states.steps))
        games = [jax.tree.map(itemgetter(time), states.game) for time in times]
        figures = [self.curves(game) for game in games]
        curves = {
            name: np.array([np.broadcast_to(each[name], self.game.players) for each in figures])
            for name in figures[0]
        } | {"Return": states.returns}
        with jax.enable_x64(False):
            views = jax.device_get(jax.vmap(env.observe_one)(states, states.steps == 0))
        players = [
            Player(
                name,
                _result(record, seat),
                curves={title: _json(values[:, seat]) for title, values in curves.items()},
                actions=[*_actions(env, views, states, seat)],
            )
            for seat, name in enumerate(record.names)
        ]
        if policy:
            _add_opinions(players, policy.for_env(env), views)
        steps = enumerate(pairwise(games))
        return Story(
            file=record.path.name,
            players=players,
            size=self.size,
            times=times,
            frames=[*map(_frame, games)],
            events=[event for time, pair in steps for event in self.events(*pair, time)],
            ending="" if record.terminated else "when the game was cut off",
        )


def _result(record: Record, seat: int) -> Result | None:
    spec = record.env.spec
    if not spec.winners:
        return None
    if record.places[seat] != 1 or (spec.solo and not record.terminated):
        return "lost"
    leaders = {team for team, at in zip(spec.team_of, record.places, strict=True) if at == 1}
    return "won" if len(leaders) == 1 else "drew"


def _json(values: Any) -> Any:
    values = np.asarray(values)
    if values.dtype.kind == "f":  # JSON has no NaN and no infinity.
        values = np.nan_to_num(values).astype(float).round(4)
    return values.tolist()


def _frame(state: Tree) -> Any:
    """Its arrays, nested by the names of their keys or fields."""
    root: dict[str, Any] = {}
    for path, leaf in named_leaves({"state": state}, "\0").items():
        *parents, name = path.split("\0")
        group = root
        for parent in parents:
            group = group.setdefault(parent, {})
        group[name] = _json(leaf)
    return root["state"]


def _name(heads: Sequence[Head], head: Head, option: int) -> str:
    """`option` is as the game gets it."""
    if head.kind == "pointer":
        return f"{head.name}: {'nothing' if option < 0 else f'entity {option}'}"
    return f"{head.name}: {head.options[option]}" if heads[1:] else head.options[option]


def _actions(env: BatchedGame, views: Any, states: Any, seat: int) -> Iterator[str]:
    """What the seat did in each state but the last."""
    heads = env.spec.heads
    actions = np.asarray(env.translate(states, states))
    for time in range(len(actions) - 1):
        view = jax.tree.map(itemgetter((time, seat)), views)
        columns = split_action(heads, view, actions[time + 1, seat])
        chosen = zip(heads, states.action[time + 1, seat].tolist(), strict=True)
        used = [(head, option) for head, option in chosen if head.allows(view, columns)[0].all()]
        yield ", ".join(_name(heads, *each) for each in used) if view.acts.all() else ""


def _add_opinions(players: Sequence[Player], policy: Policy, views: Any) -> None:
    """A later head's chances are those after the likeliest option of the heads before it."""
    actor = policy.at(0).actor()
    heads = policy.spec.heads
    keys = jax.random.split(jax.random.key(0), 1)
    opinions = []
    for time in range(len(views.acts) - 1):  # No policy learns what a last state is worth.
        output = actor.act(jax.tree.map(itemgetter(slice(time, time + 1)), views), keys)
        chances = {
            n: categorical.chances(x, policy.temperature) for n, x in output.log_probs.items()
        }
        opinions.append(jax.device_get((jax.nn.sigmoid(output.win_logit), chances, output.used)))
    for seat, player in enumerate(players):
        if policy.spec.winners:
            player.win = [round(float(win[0, seat]), 3) for win, _, _ in opinions]
        player.choices = [
            [
                choice
                for head in heads
                if used[head.name][0, seat, 0]
                for choice in _likeliest(heads, head, chances[head.name][0, seat, :, 0])
            ]
            for _, chances, used in opinions
        ]


def _likeliest(heads: Sequence[Head], head: Head, chances: np.ndarray) -> list[tuple[str, float]]:
    first = -1 if head.kind == "pointer" else 0  # A pointer's first option is nothing.
    ranked = np.argsort(-chances, kind="stable")[:OPTIONS].tolist()
    kept = [option for option in ranked if chances[option] >= 0.001]
    return [(_name(heads, head, first + k), round(float(chances[k]), 3)) for k in kept]
