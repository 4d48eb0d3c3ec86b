"""One replay into the cache: in this process, in a child, or on a node of a Ray cluster."""

import json
import tempfile
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from rtsjax.base import cluster, processes
from rtsjax.base.errors import UserError
from rtsjax.base.outputs import write_atomically, writing
from rtsjax.config import make_env
from rtsjax.env import Env, off_cluster
from rtsjax.runtime import setup

from .dataset import INDEX, SHARD, DemoDataset, Writer

ATTEMPTS = 3  # At one replay, on a cluster that loses its decoder.


class ReplayToDecode(NamedTuple):
    key: str  # Of its game in the cache.
    path: Path
    seats: list[int] | None = None  # Those to imitate. None is all.


class Decoded(NamedTuple):
    """What a node sends back: the cache's two files for a game, or what is wrong with it."""

    shard: bytes = b""
    index_json: str = ""
    problem: str | None = None


def decode(
    env: Env, cache: DemoDataset, replay: ReplayToDecode, copied: Path | None = None
) -> str | None:
    """Returns what is wrong with the replay, if anything. It may have been `copied` elsewhere."""
    tools: Any = env.tools()
    file = copied or replay.path
    try:
        with env, Writer(cache, replay.key, str(replay.path)) as writer:
            for shown in tools.demonstrate(env, file):
                writer.add(shown)
            writer.finish(replay.seats)
    except UserError as error:
        text = str(error).replace(str(file), str(replay.path))
        return text if replay.path.name in text else f"{replay.path}: {text}"
    except OSError as error:  # Such as a full disk, which is no fault of the replay's.
        raise UserError(str(error)) from error
    return None


def decode_in_worker(env_json: str, cache: DemoDataset, replay: ReplayToDecode) -> str | None:
    return decode(_worker_env(env_json), cache, replay)


class ClusterDecoder:
    """Sends replays to an actor, and stores what comes back. They need share no file system."""

    def __init__(self, settings: dict[str, Any], cache: DemoDataset) -> None:
        self._settings = settings
        self._cache = cache
        self._lock = threading.Lock()  # Another thread may close it during a call.
        self._actor = self._start()

    def decode(self, replay: ReplayToDecode) -> str | None:
        try:
            content = replay.path.read_bytes()
        except OSError as error:
            return f"Cannot read {replay.path}: {error.strerror}."
        decoded = self._on_any_node(replay, content)
        if not decoded.problem:
            folder = self._cache.folder
            with writing(folder):  # The index marks the game as whole, so it comes last.
                (folder / f"{replay.key}{SHARD}").write_bytes(decoded.shard)
                write_atomically(folder / f"{replay.key}{INDEX}", decoded.index_json)
        return decoded.problem

    def close(self) -> None:
        with self._lock:
            self._actor.close()

    def _start(self) -> cluster.Actor:
        engines = self._settings["engines"]
        return cluster.Actor(
            engines["ray"],
            NodeDecoder,
            json.dumps(off_cluster(self._settings)),
            self._cache,
            timeout=engines["timeout"],
            start_timeout=engines["start_timeout"],
        )

    def _on_any_node(self, replay: ReplayToDecode, content: bytes) -> Decoded:
        for _ in range(ATTEMPTS):
            try:
                return self._actor.call("decode", replay, content)
            except cluster.ActorLost as error:
                last = error
                with self._lock:
                    if not self._actor.open:  # It was closed on purpose.
                        raise
                    self._actor.close()
                    self._actor = self._start()
        raise UserError(
            f"{ATTEMPTS} decoders in a row died on {replay.path}, perhaps for lack of memory. "
            f"The same command resumes; try it with a lower `workers`. {last}"
        )


class NodeDecoder:
    """In the actor. Its folder is removed however the actor ends."""

    def __init__(self, env_json: str, cache: DemoDataset) -> None:
        self._scratch = Path(tempfile.mkdtemp(prefix="rtsjax-decoder-"))
        self._reaper = processes.Group(str(self._scratch))
        self._env = _worker_env(env_json)
        self._env.check()  # A missing engine is not the fault of each replay.
        self._cache = cache

    def decode(self, replay: ReplayToDecode, content: bytes) -> Decoded:
        with tempfile.TemporaryDirectory(dir=self._scratch) as name:
            folder = self._cache.folder = Path(name)
            (copied := folder / replay.path.name).write_bytes(content)
            if problem := decode(self._env, self._cache, replay, copied):
                return Decoded(problem=problem)
            shard = (folder / f"{replay.key}{SHARD}").read_bytes()
            return Decoded(shard, (folder / f"{replay.key}{INDEX}").read_text("utf-8"))


@lru_cache(1)
def _worker_env(env_json: str) -> Env:
    setup.prepare()
    settings = json.loads(env_json)
    return make_env(settings.pop("name"), {}, settings)
