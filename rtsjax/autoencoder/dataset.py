"""Snapshots of maps on disk: one compressed `.npz` for each game, made once."""

import dataclasses
import hashlib
import json
import logging
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from tqdm import tqdm

from rtsjax.base.errors import UserError, one_line
from rtsjax.base.files import MAX_BYTES, checksum, refuse_newer, walk
from rtsjax.base.outputs import atomic_output
from rtsjax.env import Env, Spec, of_the_game
from rtsjax.tiles import BLOCK, SLOTS, Footage, FootageEnv, ReplayFootageEnv

from .config import MAX_GAMES, SCORING, Games

FORMAT_VERSION = 1
SUFFIX = ".npz"

_log = logging.getLogger("rtsjax")


def write(path: Path, footage: Footage, spec: Spec) -> None:
    if footage.tiles.nbytes > MAX_BYTES - 2**16:
        raise UserError(f"A game's snapshots exceed {MAX_BYTES >> 20} MiB. Lower `snapshots`.")
    with atomic_output(path, "run_dir") as draft:
        np.savez_compressed(
            draft,
            format_version=FORMAT_VERSION,
            game=spec.game,
            structures=spec.tile_structures,
            **footage._asdict(),
        )


def read(path: Path, spec: Spec) -> Footage:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"the limit is {MAX_BYTES >> 20} MiB unpacked")
        with np.load(path, allow_pickle=False) as file:
            refuse_newer(path, int(file["format_version"]), FORMAT_VERSION)
            game, structures = str(file["game"]), tuple(file["structures"].tolist())
            name, tiles = str(file["map"]), file["tiles"]
        if (game, structures) != (spec.game, spec.tile_structures):
            raise ValueError(f"they are of {game}, with {', '.join(structures)}")
        if tiles.dtype != np.uint16 or tiles.ndim != 3 or any(n % BLOCK for n in tiles.shape[1:]):
            raise ValueError(f"tiles must be uint16, in maps of whole {BLOCK} x {BLOCK} blocks")
        if not 0 < tiles.max(initial=0) < SLOTS * (1 + len(structures)):
            raise ValueError("there is no land, or a structure of no known kind")
    except (
        *(OSError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError, MemoryError),
        *(KeyError, TypeError, ValueError, AttributeError),
    ) as error:
        raise UserError(
            f"{path} does not hold snapshots of {spec.game}: {one_line(error)}. Remove the file."
        ) from None
    return Footage(name, tiles)


def generated(env: Env, folder: Path, seeds: Iterable[int], count: int) -> list[Path]:
    """The file of each seed's game. Only the games that `folder` lacks are played."""
    assert isinstance(env, FootageEnv)
    settings = of_the_game(dataclasses.asdict(env))  # type: ignore[call-overload]
    digest = hashlib.sha256(json.dumps([settings, count], sort_keys=True).encode()).hexdigest()
    paths = {seed: folder / f"{digest[:12]}_{seed:010}{SUFFIX}" for seed in seeds}
    for seed in _progress([seed for seed, path in paths.items() if not path.exists()]):
        write(paths[seed], env.generate_footage(seed, count), env.spec)
    return list(paths.values())


def listed(env: Env, data: str) -> list[Path]:
    """The files that `data` names: itself, or those in that folder and below."""
    path = Path(data).expanduser()
    if not path.exists():
        raise UserError(f"data={data} does not exist. Name a folder of replays or of snapshots.")
    files = [*walk(path)]
    if not 0 < len(files) <= MAX_GAMES:
        raise UserError(f"data={data} must hold 1 to {MAX_GAMES:,} files, not {len(files):,}.")
    if not isinstance(env, ReplayFootageEnv) and all(f.suffix != SUFFIX for f in files):
        raise UserError(
            f"data={data} holds no snapshots, and this env reads no replays. {env.WITHOUT_TOOLS}"
        )
    return files


def gathered(env: Env, folder: Path, files: list[Path], count: int) -> list[Path]:
    """Sound snapshots: the files that are such, and those of the replays, kept in `folder`.

    A bad file is named and skipped. Copies of a file count once, so none is on both sides of a
    split.
    """
    games: dict[str, Path] = {}
    for file in _progress(files):
        try:
            digest = checksum(file)[:16]
        except UserError as error:
            _log.warning("Skipping a file. %s", error)
            continue
        path = file if file.suffix == SUFFIX else folder / f"{digest}_{count}{SUFFIX}"
        if not path.exists():
            env.check()  # A missing engine is no fault of the file's.
        try:
            if not path.exists():
                if not isinstance(env, ReplayFootageEnv):
                    raise UserError(f"{file} is no snapshot, and this env reads no replays.")
                write(path, env.replay_footage(file, count), env.spec)
            read(path, env.spec)
            games.setdefault(digest, path)
        except UserError as error:
            _log.warning("Skipping a file. %s", error)
    return sorted(games.values(), key=lambda path: path.name)


def _progress(games: list) -> Iterable:
    return tqdm(games, "Snapshots", unit="game", delay=2, mininterval=5, leave=False)


def collect(config: Games, env: Env, folder: Path, origin: int = 0) -> list[Path]:
    """A file of snapshots for each game. Those that have to be made are kept in `folder`."""
    if config.data is not None:
        return gathered(env, folder, listed(env, config.data), config.snapshots)
    first = origin + config.seed * MAX_GAMES % (SCORING - MAX_GAMES)
    return generated(env, folder, range(first, first + config.games), config.snapshots)
