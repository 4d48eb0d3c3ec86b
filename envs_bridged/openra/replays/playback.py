"""Replays on the engine: recorded, played back and checked. Each job has a process of its own."""

import importlib
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from envs_bridged.engine import Record
from envs_bridged.openra import catalogue, install, orarep, runtime
from envs_bridged.openra.engine import NOBODY, OpenRABackend
from envs_bridged.openra.game import OpenRAGame
from envs_bridged.openra.orarep import Recording
from rtsjax.base.errors import EngineError, UserError
from rtsjax.base.outputs import atomic_output

from . import results

if TYPE_CHECKING:
    from envs_bridged.openra.config import OpenRAConfig

ART = (
    "Art sets the length of animations, and they are part of the game. So a replay stays in sync "
    "only with the art that it was recorded with: the game's own, or the stand-ins for it."
)


def save_replay(
    env: "OpenRAConfig", path: Path, seed: int, names: Sequence[str], moves: Any
) -> None:
    if env.lobby.used:
        raise UserError(
            "A lobby's game cannot be played again to be saved. Use rtsjax.play with out=FILE."
        )
    start = {key: steps[0] for key, steps in moves["start"].items()}
    engine = env.engine()
    opponent = [] if start["opponent"] == NOBODY else [engine.bots[start["opponent"]]]
    names = [" ".join(name.split()) or "Player" for name in (*names, *opponent)]  # One line each.
    goals = [int(start["wealth"])] * engine.seats + [0] * len(opponent)
    engine = replace(engine, options=engine.options | results.lobby_option(goals))
    with atomic_output(path, "replays") as draft:
        file = draft.with_name(f"game{orarep.SUFFIX}")  # The recorder insists on the suffix.
        runtime.apart(_record, engine, start, moves["action"], names, str(file))
        file.rename(draft)


def _record(
    engine: OpenRABackend, start: Record, actions: Any, names: Sequence[str], file: str
) -> None:
    """Play a game again from its start and each step's action."""
    game = engine.open(start, file, names=names)
    engine.begin(game, start)
    for action in actions:
        engine.step({"action": action})
    game.close()


def verify_replay(path: Path) -> str:
    return runtime.apart(_verify, load(path))


def load(path: Path) -> Recording:
    """A replay that the install is able to play, with its map."""
    recording = orarep.read(path)
    mod, release = recording.mod, recording.release
    try:
        ours = install.find(mod).version
    except EngineError as error:
        raise EngineError(f"Cannot replay {path}. {error}") from None
    except UserError:
        raise UserError(f"{path} is a game of the mod {mod!r}, which OPENRA_DIR lacks.") from None
    if release != ours:
        raise UserError(
            f"{path} was recorded on OpenRA {release!r}, and OPENRA_DIR holds {ours!r}. "
            "A replay only plays on its own release."
        )
    try:
        maps = {each.uid: each for each in catalogue.load(mod).maps}
    except EngineError as error:
        raise EngineError(f"Cannot replay {path}, a game of the mod {mod!r}. {error}") from None
    if recording.map_uid not in maps:
        raise UserError(
            f"{path} was played on {recording.map_title!r}, and that version of the map is not "
            f"among those without scripts in OPENRA_DIR's mods/{mod}/maps. Copy it there."
        )
    return recording._replace(map=maps[recording.map_uid])


@contextmanager
def playing(recording: Recording) -> Iterator[Any]:
    """The bridge's `Playback`, to be advanced until it is `Over`. It is then checked."""
    bridge = runtime.bridge(recording.mod)
    path = recording.path
    hashes = b"".join(recording.hashes.values())
    try:
        with tempfile.TemporaryDirectory() as scratch:
            (file := Path(scratch, "unpacked")).write_bytes(recording.data)
            playback = bridge.Playback(str(file), recording.map.file, hashes, orarep.MAX_TICKS)
        yield playback
    except importlib.import_module("System").Exception as error:
        said = " ".join(str(error.GetBaseException().Message).split())
        raise UserError(f"{path} is damaged: the engine cannot play it. {said:.300}") from None

    match = playback.Match
    if playback.Desync is not None:
        raise UserError(f"{path} goes out of sync at tick {playback.Desync}. {ART}")
    if match.Manager.LocalFrameNumber >= orarep.MAX_TICKS > recording.ticks:
        raise UserError(f"{path} lasts longer than the limit of {orarep.MAX_TICKS:,} ticks.")
    if match.Tick < recording.ticks and not match.Decided:
        raise UserError(
            f"{path} is damaged: its orders end at tick {match.Tick} of {recording.ticks}."
        )
    for seat, stated in zip(match.Seats, recording.outcomes, strict=False):
        if stated not in ("Undefined", str(seat.Player.WinState)):
            raise UserError(
                f"{path} differs at its end: it says that {seat.Name!r} "
                f"{stated.lower()}, but on the engine {result(match)}."
            )


def steps(engine: OpenRABackend, recording: Recording, grid: Any) -> Iterator[Record]:
    """The frames that an env of two seats would have had.

    Both seats count as the engine's bots, whose orders the bridge turns into actions.
    """
    bots = [engine.bots.index(engine.controls.catalogue.bots[0])] * 2
    start = {"seed": 0, "bots": bots, "opponent": NOBODY, "ticks": orarep.MAX_TICKS, "wealth": 0}
    with playing(recording) as world:
        yield engine.begin(OpenRAGame(world, engine.sizes(grid)), start)
        while not world.Over:
            yield engine.step({"action": np.zeros((2, 1, 0), np.int32)})


def result(match: Any) -> str:
    names = [repr(seat.Name) for seat in match.Seats]
    found = results.of_match(match).results
    if winners := [name for name, own in zip(names, found, strict=True) if own == "won"]:
        return f"{' and '.join(winners)} won"
    return "it was a draw" if "drew" in found else "nobody has won"


def _verify(recording: Recording) -> str:
    with playing(recording) as playback:
        playback.Advance(orarep.MAX_TICKS)
    match = playback.Match
    frames = range(1, match.Manager.NetFrameNumber)
    if not (compared := sum(frame in frames for frame in recording.hashes)):
        raise UserError(f"{recording.path} has no hashes, so there is nothing to verify.")
    table = " and ".join(f"{s.Name!r} ({s.Player.Faction.InternalName})" for s in match.Seats)
    return (
        f"{recording.path}: {compared} hashes match over {match.Tick} ticks on "
        f"{recording.map.name}, played by {table}; {result(match)}."
    )
