"""A replay as the steps that an env would have shown its players, with what they did."""

import zlib
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from envs_bridged.engine import MASK
from rtsjax.base.errors import UserError
from rtsjax.env import Observation, Outcome, Shown

from . import actions, match, planes, replays
from .client import Lost, protocol
from .env import StarCraft2
from .match import LOOPS_A_SECOND, outcome
from .sight import Sight, Sizes, seat
from .tables import Catalogue

LEAD = 2  # Loops from the observation that a command answers to the loop that runs it.
PARTICIPANT = 1  # The built-in AI leaves no commands.
NEUTRAL = 3


class Turn(NamedTuple):
    loop: int
    command: Any  # None for waiting.


def schedule(commands: Sequence[tuple[int, Any]], first: int, end: int) -> list[Turn]:
    """Decisions from the first loop on, 1 to `DELAYS` loops apart, and last the end.

    Commands of one loop take one each, and waiting fills the long gaps.
    """
    turns: list[Turn] = []
    for loop, command in [*commands, (end + LEAD, None)]:
        loop = min(max(loop - LEAD, turns[-1].loop + 1 if turns else first), end)
        since = turns[-1].loop + actions.DELAYS if turns else first
        turns += [Turn(wait, None) for wait in range(since, loop, actions.DELAYS)]
        turns.append(Turn(loop, command))
        if loop == end:
            break
    return turns


def demonstrate(env: StarCraft2, path: Path) -> Iterator[Shown]:
    """Each player's view has its own clock: step n holds the nth decision of both."""
    try:
        tracks = _tracks(env, path)
    except Lost:  # The game failed, which says nothing against the replay.
        tracks = _tracks(env, path)
    last: list[Any] = [None] * len(tracks)
    for number in range(max((count for count, _ in tracks), default=0)):
        live = np.array([number < count for count, _ in tracks])
        last = [next(steps, before) for (_, steps), before in zip(tracks, last, strict=True)]
        step = {name: np.stack([each[name] for each in last]) for name in last[0]}
        yield _shown(step, live, number == 0, all(number + 1 >= count for count, _ in tracks))


def _tracks(env: StarCraft2, path: Path) -> list[tuple[int, Iterator[Any]]]:
    with replays.playing(path, env.lobby.servers, env.engines.timeout) as playback:
        if len(playback.players) != 2:
            raise UserError(f"It has {len(playback.players)} players. Only two can be imitated.")
        wanted = [each for each in playback.players if each.player_info.type == PARTICIPANT]
        return [_watch(env, playback, each) for each in wanted]


def _watch(env: StarCraft2, playback: replays.Playback, entry: Any) -> tuple[int, Iterator[Any]]:
    """How many steps a player has, and the steps. Its observations wait in memory, packed."""
    player = entry.player_info.player_id
    commands, end = playback.commands(player)
    game, seen = playback.start(player), []
    catalogue = Catalogue(env.settle({})["tables"], playback.client.ask("data", **match.TABLES))
    sizes = Sizes(env.entities, env.cell, planes.shape(game.infos[0].start_raw, env.cell))
    sight = Sight(catalogue, sizes, game.infos[0], player, game.seen[0])
    turns = schedule(commands, game.loop, end)
    sites: dict[int, tuple[float, float]] = {}  # Of neutral units, by every tag that they have had.
    for turn in turns[:-1]:
        if turn.loop > game.loop:
            game.advance(turn.loop)
        seen.append(zlib.compress(game.seen[0].SerializeToString(), 1))
        neutral = (unit for unit in game.seen[0].raw_data.units if unit.alliance == NEUTRAL)
        sites |= {unit.tag: (unit.pos.x, unit.pos.y) for unit in neutral if unit.tag not in sites}
    area = replays.map_name(playback.info.map_name, playback.info.local_map_path)
    agent = seat(sight, area, env.spec.situations)
    verdict = entry.player_result
    score = outcome(protocol().Result.Name(verdict.result) if verdict.HasField("result") else None)

    def steps() -> Iterator[dict[str, Any]]:
        for (turn, after), packed in zip(pairwise(turns), seen, strict=True):
            step = agent.look(protocol().Observation.FromString(zlib.decompress(packed)))
            delay, moved = after.loop - turn.loop, turn.command is not None
            found = (
                actions.encode(sight, _retag(sight, turn.command, sites), delay) if moved else None
            )
            lacking, action = (
                moved and found is None,
                actions.idle(sight, delay) if found is None else found,
            )
            actions.remember(sight, action)
            step |= {"acts": np.array([not lacking]), "action": action[None] * (not lacking)}
            step |= {"moves": np.int32(moved), "lacking": np.int32(lacking)}
            step |= {"final": after is turns[-1], "score": np.float32(score)}
            yield step | {"elapsed": np.float32(delay / LOOPS_A_SECOND)}

    return len(seen), steps()


def _retag(sight: Sight, command: Any, sites: dict[int, tuple[float, float]]) -> Any:
    """Minerals and geysers have another tag under the fog than in sight."""
    shown, tag = sight.shown, command.target_unit_tag
    if tag in sites and tag not in shown.tags:
        for twin in shown.tags[(shown.sides == 2) & (shown.places == sites[tag]).all(axis=1)]:
            command.target_unit_tag = int(twin)
    return command


def _shown(step: dict[str, Any], live: np.ndarray, first: bool, done: bool) -> Shown:
    views, _, count = step[MASK + "units"].shape[:3]
    step |= {
        "first": np.full(views, first),
        "seated": live[:, None],
        "acts": step["acts"] & live[:, None],
        "candidates": np.tile(np.arange(1, 1 + count, dtype=np.int32)[:, None], (views, 1, 1)),
        "pairs": np.zeros((views, count, 1, 0), np.float32),
        "secrets": 0 * step["secrets"],
        "masks": {name.removeprefix(MASK): x for name, x in step.items() if name.startswith(MASK)},
    }
    ends: Any = live & step["final"]
    verdict: Any = ends, 1 + (step["score"] < 1).astype(np.int32), np.False_, np.bool_(done), {}
    further = {name: step[name] for name in Outcome._field_defaults}
    return Shown(
        Observation(**{name: step[name] for name in Observation._fields if name in step}),
        step["action"] * live[:, None, None],
        Outcome((ends * step["score"])[:, None], live, *verdict, **further),  # type: ignore[arg-type]
        live * step["moves"],
        live * step["lacking"],
    )
