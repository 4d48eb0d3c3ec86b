"""The training data: a compressed `.npz` of map snapshots for each game, and crops of them."""

import hashlib
import json
import logging
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from tqdm import tqdm

from rtsjax.base.errors import UserError, one_line
from rtsjax.base.files import MAX_BYTES, checksum, refuse_newer, walk
from rtsjax.base.outputs import atomic_output
from rtsjax.config import settings_of
from rtsjax.env import Env, Spec, of_the_game
from rtsjax.tiles import BLOCK, FIRST, OWN, PLAYERS, SLOTS, VOID, Footage, ReplayFootageEnv, borders

from .config import MAX_GAMES, SnapshotSource

FORMAT_VERSION = 1
SUFFIX = ".npz"
SCORING_SEEDS = 2**30  # Games to score on have seeds from here on, and training games below.
WINDOW = 2 * BLOCK - 1  # It holds every crop that contains its middle tile.
SHARES = {"border": 0.75, "structure": 0.1, "land": 0.15}  # Of the crops, by the tile they hold.
OWN_SHARE = 0.25  # The part of the crops that is shown as a player in them sees them.

_log = logging.getLogger("rtsjax")


def write(path: Path, footage: Footage, spec: Spec) -> None:
    if footage.tiles.nbytes > MAX_BYTES - 2**16:
        raise UserError(f"A game's snapshots exceed {MAX_BYTES >> 20} MiB. Lower `snapshots`.")
    arrays = {"game": spec.game, "structures": spec.tile_structures, **footage._asdict()}
    with atomic_output(path, "run_dir") as draft:
        np.savez_compressed(draft, format_version=FORMAT_VERSION, **arrays)


def read(path: Path, spec: Spec) -> Footage:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"the limit is {MAX_BYTES >> 20} MiB unpacked")
        with np.load(path, allow_pickle=False) as file:
            refuse_newer(path, int(file["format_version"]), FORMAT_VERSION)
            game = str(file["game"])
            structures = tuple(file["structures"].tolist())
            name = str(file["map"])
            tiles = file["tiles"]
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


def _generate(env: Env, folder: Path, seeds: Iterable[int], count: int) -> list[Path]:
    """The file of each seed's game. Only the games that `folder` lacks are played."""
    settings = of_the_game(settings_of(env))
    digest = hashlib.sha256(json.dumps([settings, count], sort_keys=True).encode()).hexdigest()
    paths = {seed: folder / f"{digest[:12]}_{seed:010}{SUFFIX}" for seed in seeds}
    for seed in _progress([seed for seed, path in paths.items() if not path.exists()]):
        write(paths[seed], env.generate_footage(seed, count), env.spec)  # type: ignore[attr-defined]
    return list(paths.values())


def data_files(env: Env, data: str) -> list[Path]:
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


def _from_files(env: Env, folder: Path, files: list[Path], count: int) -> list[Path]:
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


def collect(config: SnapshotSource, env: Env, folder: Path, first_seed: int = 0) -> list[Path]:
    """A file of snapshots for each game. Those that have to be made are kept in `folder`."""
    if config.data is not None:
        return _from_files(env, folder, data_files(env, config.data), count=config.snapshots)
    first = first_seed + config.seed * MAX_GAMES % (SCORING_SEEDS - MAX_GAMES)
    return _generate(env, folder, range(first, first + config.games), count=config.snapshots)


def windows(tiles: np.ndarray, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """For each of SHARES, its share of `count` windows around such tiles of one game, at most."""
    slots = tiles % SLOTS
    places = {"border": borders(slots), "structure": tiles >= SLOTS, "land": slots != VOID}
    wide = np.pad(tiles, [(0, 0), *[(BLOCK - 1, BLOCK - 1)] * 2])
    around = sliding_window_view(wide, (WINDOW, WINDOW), (1, 2))
    found = {}
    for name, share in SHARES.items():
        middles = np.flatnonzero(places[name])
        chosen = rng.choice(middles, min(len(middles), 1 + int(share * count)), replace=False)
        found[name] = around[np.unravel_index(chosen, tiles.shape)]
    return found


class Crops:
    """Draws blocks at any offset from a pool of up to about `count` windows of each game."""

    def __init__(self, games: Iterable[np.ndarray], count: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        found = [windows(tiles, count, rng) for tiles in games]
        groups = {name: np.concatenate([each[name] for each in found]) for name in SHARES}
        # Rarity weights: each kind of structure is drawn as often as any other.
        kinds = groups["structure"][:, BLOCK - 1, BLOCK - 1] // SLOTS
        weights = {name: np.ones(len(group)) for name, group in groups.items()}
        weights["structure"] /= np.bincount(kinds)[kinds]
        probs = np.concatenate([SHARES[name] * w / w.sum() for name, w in weights.items()])
        self._limits = probs.cumsum() / probs.sum()
        self._blocks = sliding_window_view(np.concatenate([*groups.values()]), (BLOCK,) * 2, (1, 2))

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """uint16 [count, BLOCK, BLOCK], each turned or mirrored, and with its players shuffled."""
        window = self._limits[:-1].searchsorted(rng.random(count), "right")
        crops = self._blocks[window, *rng.integers(BLOCK, size=(2, count))]
        up, across, over = rng.random((3, count, 1, 1)) < 0.5
        crops = np.where(up, crops[:, ::-1], crops)
        crops = np.where(across, crops[:, :, ::-1], crops)
        crops = np.where(over, crops.swapaxes(1, 2), crops)
        return relabel(crops, rng)


def relabel(crops: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give the players of each crop other slots. Those that differed still do."""
    slots = (crops % SLOTS).astype(np.int32)
    stride, shift = (rng.integers(least, PLAYERS, (len(crops), 1, 1), np.int32) for least in (1, 0))
    new = FIRST + (slots * stride + shift) % PLAYERS  # A permutation, as PLAYERS is a prime.
    viewer = slots[:, :1, :1] * (rng.random((len(crops), 1, 1)) < OWN_SHARE)
    new = np.where(slots < FIRST, slots, np.where(slots == viewer, OWN, new))
    return (crops - slots + new).astype(np.uint16)
