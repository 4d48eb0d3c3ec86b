"""From `data=` to cached games: replays are decoded in worker processes, and agents play."""

import hashlib
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from rtsjax.arena import agent_files, tournament
from rtsjax.arena.agents import resolve
from rtsjax.arena.config import OVERAGE_SECONDS, TURN_SECONDS
from rtsjax.arena.match import Arena, MatchSpec
from rtsjax.base.errors import UserError, check_choice
from rtsjax.base.files import checksum, walk
from rtsjax.config import make_env
from rtsjax.env import Env, Shown
from rtsjax.policy import Policy
from rtsjax.runtime import devices, setup
from rtsjax.store.catalog import find_checkpoint
from rtsjax.tools import ImitationTools, tools_of

from .config import Imitate
from .dataset import DemoDataset, EpisodeIndex, Writer, digest, is_cache

PLAY_OUT = 8  # One game in so many goes on after it is decided.

_log = logging.getLogger("rtsjax")


class DemoCollector:
    """Making one checks the names. Only `collect` decodes, plays or writes anything."""

    def __init__(self, config: Imitate, env: Env) -> None:
        self._config, self._env = config, env
        self._replays: list[Path] = []
        self._caches: list[Path] = []
        self._agents: dict[str, Policy | Path | str] = {}
        self.skipped: list[str] = []
        run = Path(config.run_dir).expanduser().resolve()
        for name in config.data:
            path = Path(name).expanduser()
            if name not in env.spec.bots and is_cache(path):
                self._caches.append(path)
            elif name in env.spec.bots or _is_agent(path, env) or not path.exists():
                self._agents[name] = self._find("data", name)
            else:
                self._replays += walk(path, lambda inner: inner.resolve() == run or is_cache(inner))
        self._rivals = {name: self._find("live.opponents", name) for name in config.live.opponents}
        files = [a for a in (self._agents | self._rivals).values() if isinstance(a, Path)]
        tools = tools_of(env, "Cloning from files") if self._replays or files else None
        if tools and not isinstance(tools, ImitationTools):
            raise UserError(f"{env.spec.game} cannot decode replays. Set data to an agent.")
        if self._agents:
            for players in config.live.players or ():
                check_choice(
                    "each of live.players", players, env.seating(players).spec.player_counts
                )
            env.check()

    def collect(self, folder: Path) -> list[EpisodeIndex]:
        """Every game, once. Those that the cache in `folder` lacks are added to it."""
        cache, games = DemoDataset(folder, self._env.spec, self._config.env), []
        for earlier in self._caches:
            found, problems = DemoDataset(earlier, self._env.spec, self._config.env).games()
            games += found
            for problem in problems:
                self._skip(problem)
        if self._replays or self._agents:
            cache.create()
        keys = self._decode_replays(cache)
        for name in self._agents:
            keys += self._play(cache, name)
        games += filter(None, map(cache.find, keys))
        return sorted({game.key: game for game in games}.values(), key=lambda game: game.key)

    def _find(self, key: str, name: str) -> Policy | Path | str:
        agent = resolve(name, self._env, key)
        if isinstance(agent, Policy):
            agent.check_fits(self._env.spec)
            print(f"{key}: {agent}.")
        return agent

    def _skip(self, problem: str) -> None:
        self.skipped.append(problem)
        _log.warning("Skipped: %s", problem)

    def _decode_replays(self, cache: DemoDataset) -> list[str]:
        paths: dict[str, Path] = {}
        for path in self._replays:
            try:
                paths.setdefault(cache.key(checksum(path)), path)
            except UserError as error:
                self._skip(str(error))
        self._decode(cache, [(key, path, None) for key, path in paths.items()])
        return [*paths]

    def _decode(self, cache: DemoDataset, jobs: Sequence[tuple[str, Path, Any]]) -> None:
        jobs = [job for job in jobs if not cache.find(job[0])]
        if not jobs:
            return
        self._env.check()  # A missing engine is not the fault of each replay.
        workers = min(self._config.workers or setup.cores(), len(jobs))
        print(f"Decoding {len(jobs)} files into {cache.folder}...", flush=True)
        with ExitStack() as stack:
            problems: Iterator[str | None] = map(partial(_decode, self._env, cache), jobs)
            try:
                if workers > 1:
                    spawn = multiprocessing.get_context("spawn")
                    pool = ProcessPoolExecutor(workers, spawn, _start_worker, (self._config.env,))
                    stack.callback(pool.shutdown, cancel_futures=True)
                    problems = pool.map(partial(_decode, None, cache), jobs)
                for problem in tqdm(problems, total=len(jobs), disable=None, leave=False):
                    if problem:
                        self._skip(problem)
            except BrokenProcessPool:
                raise UserError(
                    "A decoding process died, perhaps for lack of memory. The same command "
                    "resumes; try it with a lower `workers`."
                ) from None

    def _play(self, cache: DemoDataset, name: str) -> list[str]:
        """Agent 0 is the one to imitate. Its opponents take turns, as do the player counts."""
        live, rng = self._config.live, np.random.default_rng([self._config.seed, 3])
        cast = {name: self._agents[name]} | self._rivals
        rivals = [[*cast].index(rival) for rival in self._rivals] or [0]
        counts = live.players or self._env.spec.player_counts
        marks, fixtures = [_fingerprint(agent) for agent in cast.values()], {}
        for number in range(live.games):
            turn, rival = divmod(number, len(rivals))
            seats = np.roll(
                [0] + [rivals[rival]] * (counts[turn % len(counts)] - 1), turn // len(counts)
            )
            fixture = MatchSpec(int(rng.integers(2**31)), tuple(seats.tolist()))
            fixtures[cache.key(marks[0], fixture.seed, [marks[k] for k in seats])] = fixture
        missing = {key: fixture for key, fixture in fixtures.items() if not cache.find(key)}
        agents: list[Any] = [tournament.seated(agent) for agent in cast.values()]
        if missing:
            print(f"Playing {len(missing)} games of {name} into {cache.folder}...", flush=True)
            outside = any(isinstance(agent, Path) for agent in agents)
            (self._play_outside if outside else self._play_inside)(cache, [*cast], agents, missing)
        return [*fixtures]

    def _play_inside(
        self, cache: DemoDataset, names: list[str], agents: list[Any], missing: dict[str, MatchSpec]
    ) -> None:
        keys, size = [*missing], self._env.at_once(tournament.BATCH)
        env = self._env.seating(max(len(fixture.seats) for fixture in missing.values()))
        arena = Arena(env, devices.mesh(None, size), size, translate=isinstance(agents[0], str))
        with env, tqdm(total=len(keys), unit="game", disable=None, leave=False) as bar:
            for some in (keys[first : first + size] for first in range(0, len(keys), size)):
                with ExitStack() as stack:
                    fixtures = [missing[key] for key in some]
                    labels = [f"{names[0]} with seed {fixture.seed}" for fixture in fixtures]
                    writers = [
                        stack.enter_context(Writer(cache, *each))
                        for each in zip(some, labels, strict=True)
                    ]

                    def show(game: int, shown: Shown, writers: list[Writer] = writers) -> None:
                        writers[game].add(shown)

                    play_out = [fixture.seed % PLAY_OUT == 0 for fixture in fixtures]
                    results = arena.demonstrate(agents, fixtures, play_out, show)
                    for writer, fixture, label, result in zip(
                        writers, fixtures, labels, results, strict=True
                    ):
                        if result:
                            writer.finish(_seats(fixture))
                        else:
                            self._skip(f"The engine lost the game of {label}.")
                bar.update(len(some))

    def _play_outside(
        self, cache: DemoDataset, names: list[str], agents: list[Any], missing: dict[str, MatchSpec]
    ) -> None:
        """Agent files leave replays, which wait in the cache until they are decoded."""
        paths = {key: cache.folder / f"{key}.replay.json" for key in missing}
        keys = [key for key, path in paths.items() if not path.exists()]
        results: Any = self._env.tools().play_agent_files(
            self._env,
            agents,
            [missing[key] for key in keys],
            names=names,
            replays=[paths[key] for key in keys],
            turn_seconds=TURN_SECONDS,
            overage_seconds=OVERAGE_SECONDS,
        )
        with closing(results):
            bar = tqdm(results, total=len(keys), unit="game", disable=None, leave=False)
            for key, result in ((keys[number], result) for number, result in bar):
                if result.faults:  # An agent that has failed only looks as if it were holding.
                    paths.pop(key).unlink()
                    fault, fixture = result.faults[0], missing[key]
                    self._skip(
                        f"{names[fixture.seats[fault.seat]]} had status {fault.status} in the "
                        f"game with seed {fixture.seed}: {fault.text}"
                    )
        self._decode(cache, [(key, path, _seats(missing[key])) for key, path in paths.items()])
        for path in paths.values():
            path.unlink()


def _seats(fixture: MatchSpec) -> list[int]:
    return [seat for seat, agent in enumerate(fixture.seats) if agent == 0]


def _is_agent(path: Path, env: Env) -> bool:
    if not path.is_dir():
        return path.name.lower().endswith(agent_files.SUFFIXES)
    if agent_files.is_agent_file(str(path)):  # Replays may have scripts and notebooks among them.
        return (path / "main.py").is_file() or not any(_is_replay(f, env) for f in walk(path))
    try:
        return bool(find_checkpoint(path))
    except UserError:
        return False


def _is_replay(file: Path, env: Env) -> bool:
    tools = env.tools()
    if not (tools and {tools.SUFFIX.lower(), ".html"} & {each.lower() for each in file.suffixes}):
        return False
    try:
        return tools.recognises(file)
    except UserError:
        return False


def _fingerprint(agent: Policy | Path | str) -> str:
    if isinstance(agent, Policy):
        leaves = (np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(agent.params))
        mark = digest([agent.config["model"], [hashlib.sha256(x).hexdigest() for x in leaves]])
        return mark if agent.temperature == 1 else f"{mark} at {agent.temperature}"
    return digest([*map(checksum, walk(agent))]) if isinstance(agent, Path) else agent


_worker: dict[str, Env] = {}


def _start_worker(settings: dict[str, Any]) -> None:
    def follow_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=follow_parent, daemon=True).start()
    jax.config.update("jax_platforms", "cpu")
    setup.prepare()
    _worker["env"] = make_env(settings.pop("name"), {}, settings)


def _decode(env: Env | None, cache: DemoDataset, job: tuple[str, Path, Any]) -> str | None:
    """Returns what is wrong with the replay, if anything. With no `env`, it takes its worker's."""
    (key, path, seats), env = job, env or _worker["env"]
    tools: Any = env.tools()
    try:
        with env, Writer(cache, key, str(path)) as writer:
            for shown in tools.demonstrate(env, path):
                writer.add(shown)
            writer.finish(seats)
    except UserError as error:
        return str(error) if path.name in str(error) else f"{path}: {error}"
    return None
