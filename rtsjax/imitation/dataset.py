"""The cache of demonstrations: for each game, a shard of records and a JSON file about it.

A shard is an ArrayRecord file, compressed by record. Record `step * views + view` holds the bytes
of one NumPy row, or nothing if nobody in that view is playing. A record for each view follows,
with its rewards and durations. The JSON file is written last, and marks the game as whole.
"""

import hashlib
import importlib
import json
import uuid
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from rtsjax.base import scoring
from rtsjax.base.errors import UserError, one_line, this_platform
from rtsjax.base.files import check_version, read_json
from rtsjax.base.outputs import write_atomically, writing
from rtsjax.env import Shown, Spec, of_the_game
from rtsjax.goals import hindsight, strategies

FORMAT_VERSION = 1
MARKER = "rtsjax-cache.json"
INDEX = ".game.json"
SHARD = ".array_record"
JSON_LIMITS = {"max_bytes": 16 * 2**20, "max_values": 1_000_000}
MAX_STEPS = 1_000_000
MAX_ROW_BYTES = 64 * 2**20
LIMITS = f"{MAX_STEPS:,} steps of {MAX_ROW_BYTES >> 20} MiB each"
READING = "readahead_buffer_size:0,max_parallelism:1"
WRITING = "group_size:1,zstd:1,max_parallelism:1"
MASK = "masks/"  # How the names of the action masks' fields begin.
RECORDS = "array_record.python.array_record_module"
GRAIN = "grain"


def library(name: str) -> ModuleType:
    """Imitation's two libraries are imported late, since some platforms have neither."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise UserError(
            f"Imitation needs array-record and grain, which cannot be imported on this "
            f"{this_platform()} ({one_line(error)}). They are installed with rtsjax on Linux, WSL "
            "and macOS, under Python 3.11 to 3.14. A policy that is cloned there works here."
        ) from error


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class EpisodeIndex:
    """What the JSON file holds. Lists are by player, unless they say otherwise."""

    shard: Path
    source: str  # The replay's path, or the agent and seed.
    stamp: dict[str, Any]  # Of the cache that wrote it.
    size: int  # Of the shard, in bytes.
    steps: int
    fields: list[Any]  # The name, dtype and shape of each part of a row.
    spans: list[list[int]]  # By view: its first step, and the one after its last.
    imitated: list[bool]
    won: list[bool]  # It ended in first place, which it may have shared.
    moves: list[int]
    inexpressible: list[int]  # The moves that no action expresses.
    goals: list[Any]  # None for a player that lost, or built nothing.
    teams: list[int] = field(default_factory=list)  # As in `Spec`.
    builds: list[Any] | None = None  # Each one's `milestones`. None in a cache older than those.

    @property
    def key(self) -> str:
        return self.shard.name.removesuffix(SHARD)

    @cached_property
    def points(self) -> np.ndarray:
        place = 2 - np.array(self.won, int)
        return scoring.against_all(place, place > 0, self.teams)

    @cached_property
    def dtype(self) -> np.dtype:
        return np.dtype([(name, kind, tuple(shape)) for name, kind, shape in self.fields])

    @property
    def in_bounds(self) -> bool:
        spans = all(0 <= first <= end <= self.steps <= MAX_STEPS for first, end in self.spans)
        rows = 0 < self.dtype.itemsize <= MAX_ROW_BYTES and not self.dtype.hasobject
        return spans and rows and isinstance(self.stamp, dict) and "spec" in self.stamp

    def read(self, view: int, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """A view's rows for these steps, and its rewards from `start` to the game's end.

        The rewards are [steps, Q, components + 1]. The last column is each step's duration.
        """
        views = len(self.spans)
        blank = bytes(self.dtype.itemsize)
        records = []
        reader = library(RECORDS).ArrayRecordReader(str(self.shard), READING)
        try:
            for step in (*range(start, stop), self.steps):
                reader.seek(step * views + view)  # Reading a list takes nearly twice as long.
                records.append(reader.read())
            rows = np.frombuffer(b"".join(record or blank for record in records[:-1]), self.dtype)
            seats = len(self.won) // views
            rewards = np.frombuffer(records[-1], np.float32).reshape(self.steps, seats, -1)
            reader.close()
        except (RuntimeError, IndexError, ValueError) as error:
            raise UserError(
                f"{self.shard} is damaged ({one_line(error)}). Delete it, and run this again."
            ) from None
        return rows, rewards[start:]


def _meaning(spec: Spec) -> list[Any]:
    """What rows are read by. Anything else may change in a later release, and they stay good."""
    groups = ("entity", "seat", "pair", "grid", "crop", "secret")
    return [
        *(spec.game, spec.version, spec.rewards, spec.builds, spec.situations),
        *(spec.tile_structures, [getattr(spec, f"{group}_features") for group in groups]),
        [(h.name, h.kind, h.options, h.follows, h.rows, h.picks) for h in spec.heads],
    ]


class DemoDataset:
    """The games in a folder that were made for one env, with its settings as they are."""

    def __init__(
        self,
        folder: Path,
        spec: Spec,
        settings: Mapping[str, Any],
        former: Mapping[str, Any] | None = None,
    ) -> None:
        """A stamp leaves out the settings that have their `former` values, as older ones did."""
        self.folder = folder
        self.spec = spec
        stamp = {f"env.{key}": value for key, value in of_the_game(settings).items()}
        stamp |= {"spec": digest(_meaning(spec)), "format_version": FORMAT_VERSION}
        self._settings = json.loads(json.dumps(stamp))
        self._former = {f"env.{key}": value for key, value in (former or {}).items()}
        self.stamp = {k: v for k, v in self._settings.items() if (k, v) not in self._former.items()}

    def create(self) -> None:
        with writing(self.folder):
            if not is_cache(self.folder):
                self.folder.mkdir(parents=True, exist_ok=True)
                if any(path.name != f"{MARKER}.tmp" for path in self.folder.iterdir()):
                    raise UserError(f"{self.folder} is not empty. Set cache to a new folder.")
                write_atomically(self.folder / MARKER, f'{{"format_version": {FORMAT_VERSION}}}')

    def key(self, *origin: Any) -> str:
        """The name of a game, given all that it is made from."""
        return digest([self.stamp, *origin])

    def find(self, key: str) -> EpisodeIndex | None:
        """None unless it is whole, and within the limits."""
        return _whole_game(self.folder / f"{key}{INDEX}")

    def games(self) -> tuple[list[EpisodeIndex], list[str]]:
        """Those that can be used, and why each of the others cannot."""
        games, problems = [], []
        for index in sorted(self.folder.glob(f"*{INDEX}")):
            if not (game := _whole_game(index)):
                problems.append(f"{index} or its shard is damaged, or past the limit of {LIMITS}.")
            elif keys := self._differences(self._former | game.stamp):
                problems.append(f"{index} is stale: it was made with another {', '.join(keys)}.")
            else:
                games.append(game)
        return games, problems

    def _differences(self, stamp: dict[str, Any]) -> list[str]:
        return [key for key, value in stamp.items() if self._settings.get(key) != value]


def is_cache(folder: Path) -> bool:
    if not (marker := folder / MARKER).is_file():
        return False
    check_version(marker, read_json(marker, **JSON_LIMITS), FORMAT_VERSION, "a cache")
    return True


def first_stamp(folder: Path) -> dict[str, Any] | None:
    """What the first whole game of a cache was made with. None if there is none, or no cache."""
    indices = sorted(folder.glob(f"*{INDEX}")) if is_cache(folder) else []
    return next((game.stamp for game in map(_whole_game, indices) if game), None)


def _whole_game(index: Path) -> EpisodeIndex | None:
    shard = index.with_name(index.name.removesuffix(INDEX) + SHARD)
    try:
        game = EpisodeIndex(shard, **read_json(index, **JSON_LIMITS))
        return game if shard.stat().st_size == game.size and game.in_bounds else None
    except (UserError, TypeError, ValueError, OSError):
        return None


class Writer(AbstractContextManager["Writer"]):
    """Streams one game to disk. Unless `finish` is called, leaving it leaves nothing behind."""

    def __init__(self, cache: DemoDataset, key: str, source: str) -> None:
        self._cache = cache
        self._key = key
        self.source = source
        self._draft = cache.folder / f".{uuid.uuid4().hex}.tmp"
        self._draft.touch()  # For an OSError that names the trouble.
        self._file = library(RECORDS).ArrayRecordWriter(str(self._draft), WRITING)
        self._fields: list[Any] = []
        self._outcomes: list[Any] = []
        self._moves = self._inexpressible = np.int64(0)  # They become sums by player.
        self._situations: list[Any] = []  # By player, if the game has them.

    def __exit__(self, *exception: object) -> None:
        self._draft.unlink(missing_ok=True)

    def add(self, shown: Shown) -> None:
        shown = shown.legal(self._cache.spec.heads)
        parts = shown.observation._asdict()
        parts |= {MASK + name: mask for name, mask in parts.pop("masks").items()}
        valid = shown.outcome.valid.reshape(parts["seated"].shape)
        parts |= {"action": shown.action.astype(np.int32), "valid": valid}
        parts = {name: np.asarray(part) for name, part in parts.items() if part is not None}
        fields = [[name, part.dtype.str, part.shape[1:]] for name, part in parts.items()]
        assert fields == (self._fields or fields), "Shapes may not change within a game."
        row_bytes = sum(part[0].nbytes for part in parts.values())
        if len(self._outcomes) >= MAX_STEPS or row_bytes > MAX_ROW_BYTES:
            raise UserError(f"{self.source} is past the limit of {LIMITS}.")
        for view, playing in enumerate(valid.any(axis=-1)):
            self._write(b"".join(p[view].tobytes() for p in parts.values()) if playing else b"")
        if not self._outcomes and "situation" in parts:
            self._situations = [self._cache.spec.situations[k] for k in parts["situation"].ravel()]
        self._fields = fields
        self._outcomes.append(shown.outcome._replace(valid=valid, stats={}))
        self._moves = self._moves + np.asarray(shown.moves)
        self._inexpressible = self._inexpressible + np.asarray(shown.inexpressible)

    def finish(self, imitated: Collection[int] | None = None) -> None:
        """By default, every player is to be imitated."""
        if not any(outcome.valid.any() for outcome in self._outcomes):
            raise UserError(f"{self.source} holds no step that anyone played.")
        steps = len(self._outcomes)
        by_view = self._stacked("valid")
        valid = by_view.reshape(steps, -1)
        elapsed = valid * (1 if self._outcomes[0].elapsed is None else self._stacked("elapsed"))
        rewards = np.dstack([self._stacked("reward") * valid[..., None], elapsed])
        rewards = rewards.reshape(*by_view.shape, -1)
        for view in range(by_view.shape[1]):
            self._write(rewards[:, view].astype(np.float32).tobytes())
        self._write(None)

        players = range(valid.shape[1])
        ends = steps - valid[::-1].argmax(axis=0)
        won = valid.any(axis=0) & (self._stacked("place")[ends - 1, players] == 1)
        played = [np.flatnonzero(column).tolist() for column in by_view.sum(axis=-1).T]
        builds = self._builds(valid)
        index = {
            "source": self.source,
            "stamp": self._cache.stamp,
            "size": self._draft.stat().st_size,
            "steps": steps,
            "fields": self._fields,
            "spans": [[own[0], own[-1] + 1] if own else [0, 0] for own in played],
            "imitated": [imitated is None or player in imitated for player in players],
            "won": won.tolist(),
            "moves": self._moves.tolist(),
            "inexpressible": self._inexpressible.tolist(),
            "goals": [self._goal(p, builds[p], elapsed) if won[p] else None for p in players],
        }
        if self._cache.spec.builds:
            index["builds"] = [*map(hindsight.milestones, builds)]
        if teams := self._cache.spec.teams:
            index["teams"] = teams
        self._draft.replace(self._cache.folder / f"{self._key}{SHARD}")
        write_atomically(self._cache.folder / f"{self._key}{INDEX}", json.dumps(index))

    def _stacked(self, field: str) -> np.ndarray:
        return np.stack([getattr(outcome, field) for outcome in self._outcomes])

    def _builds(self, valid: np.ndarray) -> list[list[hindsight.Build]]:
        """By player."""
        found: list[list[hindsight.Build]] = [[] for _ in valid.T]
        for step, outcome in enumerate(self._outcomes):
            if outcome.built is None:
                break
            for player in np.flatnonzero(outcome.built * valid[step]):
                name = self._cache.spec.builds[outcome.built[player] - 1]
                place = None if outcome.built_at is None else outcome.built_at[player].tolist()
                found[player].append((step, name, place))
        return found

    def _goal(self, player: int, builds: list[hindsight.Build], elapsed: np.ndarray) -> Any:
        """The player's builds as an entry of a goals file, or None if it has none."""
        if not builds:
            return None
        _, names, places = zip(*builds, strict=True)
        return strategies.entry(
            names,
            elapsed[:, player].sum(),
            places=None if places[0] is None else places,
            situation=self._situations[player] if self._situations else None,
            responsive=self._cache.spec.responsive,
        )

    def _write(self, record: bytes | None) -> None:
        """None closes the file."""
        try:
            self._file.close() if record is None else self._file.write(record)
        except RuntimeError as error:
            raise OSError(f"Cannot write to {self._cache.folder}: {one_line(error)}.") from None
