"""A replay as the steps that an env would have shown its players, with what they did."""

import zlib
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from envs_bridged.engine import MASK
from envs_bridged.env import with_prefix
from envs_bridged.starcraft2 import actions, planes, session
from envs_bridged.starcraft2.client import Lost, protocol
from envs_bridged.starcraft2.config import StarCraft2Config
from envs_bridged.starcraft2.features import AgentSeat, Observer
from envs_bridged.starcraft2.session import LOOPS_A_SECOND, RACES, win_reward
from envs_bridged.starcraft2.tables import GameData
from rtsjax.base.errors import UserError
from rtsjax.env import Observation, Outcome, Shown

from . import files
from .playback import Playback, playing

LEAD = 2  # Loops from the observation that a command answers to the loop that runs it.
PARTICIPANT = 1  # The built-in AI leaves no commands.
NEUTRAL = 3
Sites = dict[int, tuple[float, float]]  # Of neutral units, by every tag that they have had.


class TimedCommand(NamedTuple):
    loop: int
    command: Any  # None for waiting.


def schedule(commands: Sequence[tuple[int, Any]], first: int, end: int) -> list[TimedCommand]:
    """Decisions from the first loop on, 1 to `DELAYS` loops apart, and last the end.

    Commands of one loop take one each, and waiting fills the long gaps.
    """
    turns: list[TimedCommand] = []
    for loop, command in [*commands, (end + LEAD, None)]:
        loop = min(max(loop - LEAD, turns[-1].loop + 1 if turns else first), end)
        since = turns[-1].loop + actions.DELAYS if turns else first
        turns += [TimedCommand(wait, None) for wait in range(since, loop, actions.DELAYS)]
        turns.append(TimedCommand(loop, command))
        if loop == end:
            break
    return turns


def demonstrate(env: StarCraft2Config, path: Path) -> Iterator[Shown]:
    """Each player's view has its own clock: step n holds the nth decision of both."""
    try:
        tracks = _tracks(env, path)
    except Lost:  # The game failed, which says nothing against the replay.
        tracks = _tracks(env, path)
    last: list[Any] = [None] * len(tracks)
    length = max((count for count, _ in tracks), default=0)
    for number in range(length):
        live = np.array([number < count for count, _ in tracks])
        last = [next(steps, before) for (_, steps), before in zip(tracks, last, strict=True)]
        step = {name: np.stack([each[name] for each in last]) for name in last[0]}
        yield _shown(step, live, first=number == 0, done=number + 1 == length)


def _tracks(env: StarCraft2Config, path: Path) -> list[tuple[int, Iterator[Any]]]:
    with playing(path, env.lobby.servers, env.engines.timeout) as playback:
        if len(playback.players) != 2:
            raise UserError(f"It has {len(playback.players)} players. Only two can be imitated.")
        others = [number for number, race in enumerate(RACES, 1) if race not in env.races]
        people = [each for each in playback.players if each.player_info.type == PARTICIPANT]
        wanted = [each for each in people if each.player_info.race_actual not in others]
        if people and not wanted:
            raise UserError(f"Nobody in it plays {' or '.join(env.races)}, as env.races asks.")
        return [_watch(env, playback, each) for each in wanted]


def _watch(env: StarCraft2Config, playback: Playback, entry: Any) -> tuple[int, Iterator[Any]]:
    """How many steps a player has, and the steps. Its observations wait in memory, packed."""
    player = entry.player_info.player_id
    game = playback.start(player)
    playback.check_fog(game)
    commands, end = playback.commands(game)
    game = playback.start(player)
    seen = []
    game_data = GameData(env.settle({})["tables"], playback.client.ask("data", **session.TABLES))
    sizes = env.sizes_for(planes.shape(game.infos[0].start_raw, env.cell))
    observer = Observer(game_data, sizes, game.infos[0], player=player, first=game.seen[0])
    turns = schedule(commands, game.loop, end)
    sites: Sites = {}
    for turn in turns[:-1]:
        if turn.loop > game.loop:
            game.advance(turn.loop)
        seen.append(zlib.compress(game.seen[0].SerializeToString(), 1))
        neutral = (unit for unit in game.seen[0].raw_data.units if unit.alliance == NEUTRAL)
        sites |= {unit.tag: (unit.pos.x, unit.pos.y) for unit in neutral if unit.tag not in sites}
    area = files.map_name(playback.info.map_name, playback.info.local_map_path)
    agent = AgentSeat(observer, area, env.spec.situations)
    result = entry.player_result
    score = win_reward(protocol().Result.Name(result.result) if result.HasField("result") else None)

    def steps() -> Iterator[dict[str, Any]]:
        for (turn, after), packed in zip(pairwise(turns), seen, strict=True):
            step = agent.observe(protocol().Observation.FromString(zlib.decompress(packed)))
            delay = after.loop - turn.loop
            moved = turn.command is not None
            found = _encode(observer, turn.command, sites, delay=delay) if moved else None
            lacking = moved and found is None
            action = actions.idle(observer, delay) if found is None else found
            actions.remember(observer, action)
            step |= {"acts": np.array([not lacking]), "action": action[None] * (not lacking)}
            step |= {"moves": np.int32(moved), "lacking": np.int32(lacking)}
            step |= {"final": after is turns[-1], "score": np.float32(score)}
            yield step | {"elapsed": np.float32(delay / LOOPS_A_SECOND)}

    return len(seen), _with_next_builds(steps())


def _with_next_builds(steps: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """As in an env, a step's outcome holds the build that the next observation is first to show."""
    nothing = {"built": np.int32(0), "built_at": np.zeros(2, np.float32)}
    for step, after in pairwise(chain(steps, [nothing])):
        yield step | {name: after[name] for name in nothing}


def _encode(observer: Observer, command: Any, sites: Sites, delay: int) -> np.ndarray | None:
    """`actions.encode`, though minerals and geysers have another tag under fog than in sight."""
    shown = observer.shown
    tag = command.target_unit_tag
    if tag in sites and tag not in shown.tags:
        for twin in shown.tags[(shown.sides == 2) & (shown.places == sites[tag]).all(axis=1)]:
            command.target_unit_tag = int(twin)
    return actions.encode(observer, command, delay)


def _shown(step: dict[str, Any], live: np.ndarray, first: bool, done: bool) -> Shown:
    views, _, count = step[MASK + "units"].shape[:3]
    step |= {
        "first": np.full(views, first),
        "seated": live[:, None],
        "acts": step["acts"] & live[:, None],
        "candidates": np.tile(np.arange(1, 1 + count, dtype=np.int32)[:, None], (views, 1, 1)),
        "pairs": np.zeros((views, count, 1, 0), np.float32),
        "secrets": 0 * step["secrets"],
        "masks": with_prefix(MASK, step),
    }
    ends: Any = live & step["final"]
    outcome = Outcome(
        reward=(ends * step["score"])[:, None],
        valid=live,  # type: ignore[arg-type]
        terminated=ends,
        place=1 + (step["score"] < 1).astype(np.int32),
        truncated=np.False_,  # type: ignore[arg-type]
        done=np.bool_(done),  # type: ignore[arg-type]
        stats={},
        **{name: step[name] for name in Outcome._field_defaults},
    )
    view = Observation(**{name: step[name] for name in Observation._fields if name in step})
    action = step["action"] * live[:, None, None]
    moves = live * step["moves"]
    return Shown(view, action, outcome, moves=moves, inexpressible=live * step["lacking"])
