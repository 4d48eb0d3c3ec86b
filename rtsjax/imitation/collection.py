"""From `data=` to cached games: replays are decoded in worker processes, and agents play."""

import hashlib
import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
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
from rtsjax.base import cluster, remote
from rtsjax.base.errors import UserError, check_choice
from rtsjax.base.files import checksum, walk
from rtsjax.config import former_settings
from rtsjax.env import Env, cluster_address
from rtsjax.policy import Policy
from rtsjax.runtime import devices, setup
from rtsjax.store.catalog import find_checkpoint
from rtsjax.tools import ImitationTools, tools_of

from .config import Imitate
from .dataset import DemoDataset, EpisodeIndex, Writer, digest, is_cache
from .decoding import ClusterDecoder, ReplayToDecode, decode, decode_in_worker

PLAY_OUT = 8  # One game in so many goes on after it is decided.

_log = logging.getLogger("rtsjax")


class DemoCollector:
    """Making one checks the names. Only `collect` decodes, plays or writes anything."""

    def __init__(self, config: Imitate, env: Env) -> None:
        self._config = config
        self._env = env
        self._replays: list[Path] = []
        self._caches: list[Path] = []
        self._agents: dict[str, Policy | Path | str] = {}
        self.skipped: list[str] = []
        run = Path(config.run_dir).expanduser().resolve()
        for name in config.data:
            path = Path(name).expanduser()
            is_bot = name in env.bot_names()
            if not is_bot and is_cache(path):
                self._caches.append(path)
            elif is_bot or _is_agent(path, env) or not path.exists():
                self._agents[name] = self._resolve("data", name)
            else:
                self._replays += walk(path, lambda inner: inner.resolve() == run or is_cache(inner))
        opponents = config.live.opponents
        self._opponents = {name: self._resolve("live.opponents", name) for name in opponents}
        files = [a for a in (self._agents | self._opponents).values() if isinstance(a, Path)]
        tools = tools_of(env, "Cloning from files") if self._replays or files else None
        if tools and not isinstance(tools, ImitationTools):
            problem = f"{env.spec.game} cannot decode replays. Set data to an agent."
            raise UserError(f"{problem} {env.WITHOUT_TOOLS}")
        if self._agents:
            for players in config.live.players or ():
                counts = env.seating(players).spec.player_counts
                check_choice("each of live.players", players, counts)
            env.check()

    def collect(self, folder: Path) -> list[EpisodeIndex]:
        """Every game, once. Those that the cache in `folder` lacks are added to it."""
        cache = self._dataset(folder)
        games = []
        for earlier in self._caches:
            found, problems = self._dataset(earlier).games()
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

    def _resolve(self, key: str, name: str) -> Policy | Path | str:
        agent = resolve(name, self._env, key)
        if isinstance(agent, Policy):
            agent = agent.for_env(self._env)
            print(f"{key}: {agent}.")
        return agent

    def _skip(self, problem: str) -> None:
        self.skipped.append(problem)
        _log.warning("Skipped: %s", problem)

    def _dataset(self, folder: Path) -> DemoDataset:
        settings = self._config.env
        return DemoDataset(folder, self._env.spec, settings, former_settings(settings["name"]))

    def _decode_replays(self, cache: DemoDataset) -> list[str]:
        paths: dict[str, Path] = {}
        for path in self._replays:
            try:
                paths.setdefault(cache.key(checksum(path)), path)
            except UserError as error:
                self._skip(str(error))
        self._decode(cache, [ReplayToDecode(key, path) for key, path in paths.items()])
        return [*paths]

    def _decode(self, cache: DemoDataset, replays: Sequence[ReplayToDecode]) -> None:
        if not (replays := [replay for replay in replays if not cache.find(replay.key)]):
            return
        self._env.check()  # A missing engine is not the fault of each replay.
        settings = self._config.env
        address = cluster_address(settings)
        cores = cluster.cpus(address) if address else setup.cores()
        workers = min(self._config.workers or cores, len(replays))
        print(f"Decoding {len(replays)} files into {cache.folder}...", flush=True)
        if address:
            start = partial(ClusterDecoder, settings, cache)
            problems: Any = remote.share(ClusterDecoder.decode, replays, workers, start=start)
        elif workers == 1:
            problems = (decode(self._env, cache, replay) for replay in replays)
        else:
            jobs = [(json.dumps(settings), cache, replay) for replay in replays]
            problems = remote.starmap(decode_in_worker, jobs, workers)
        try:
            with closing(problems):
                for problem in filter(None, _progress(problems, len(replays))):
                    self._skip(problem)
        except remote.ChildFailure as failure:
            if failure.status == 1 and "MemoryError" not in failure.output:
                raise
            raise UserError(
                "A decoding process died, perhaps for lack of memory. The same command "
                "resumes; try it with a lower `workers`."
            ) from None

    def _play(self, cache: DemoDataset, name: str) -> list[str]:
        """Agent 0 is the one to imitate. Its opponents take turns, as do the player counts."""
        live = self._config.live
        rng = np.random.default_rng([self._config.seed, 3])
        by_name = {name: self._agents[name]} | self._opponents
        names = [*by_name]
        opponents = [*map(names.index, self._opponents)] or [0]
        counts = live.players or self._env.spec.player_counts
        fingerprints = [*map(_fingerprint, by_name.values())]
        matches = {}
        for number in range(live.games):
            turn, opponent = divmod(number, len(opponents))
            shift, size = divmod(turn, len(counts))
            sides = self._env.seating(counts[size]).spec.sides(counts[size])
            by_side = np.roll([0] + [opponents[opponent]] * max(sides), shift)
            seats = by_side[list(sides)].tolist()
            seed = int(rng.integers(2**31))
            key = cache.key(fingerprints[0], seed, [fingerprints[agent] for agent in seats])
            matches[key] = MatchSpec(seed, tuple(seats))
        if missing := {key: match for key, match in matches.items() if not cache.find(key)}:
            print(f"Playing {len(missing)} games of {name} into {cache.folder}...", flush=True)
            agents = [*map(tournament.seated, by_name.values())]
            has_files = any(isinstance(agent, Path) for agent in agents)
            play = self._play_agent_files if has_files else self._play_jitted
            play(cache, names, agents, matches=missing)
        return [*matches]

    def _play_jitted(
        self, cache: DemoDataset, names: list[str], agents: list[Any], matches: dict[str, MatchSpec]
    ) -> None:
        size = self._env.at_once(tournament.BATCH)
        env = self._env.seating(max(len(match.seats) for match in matches.values()))
        arena = Arena(env, devices.mesh(None, size), size, translate=isinstance(agents[0], str))
        sources = {key: f"{names[0]} with seed {match.seed}" for key, match in matches.items()}

        def play_batch(keys: list[str], stack: ExitStack) -> None:
            batch = [matches[key] for key in keys]
            writers = [stack.enter_context(Writer(cache, key, sources[key])) for key in keys]
            play_out = [match.seed % PLAY_OUT == 0 for match in batch]
            results = arena.demonstrate(
                agents, batch, play_out, lambda game, shown: writers[game].add(shown)
            )
            for writer, match, result in zip(writers, batch, results, strict=True):
                if result:
                    writer.finish(_imitated_seats(match))
                else:
                    self._skip(f"The engine lost the game of {writer.source}.")

        keys = [*matches]
        with env, _progress(None, len(keys)) as bar:
            for batch_keys in (keys[first : first + size] for first in range(0, len(keys), size)):
                with ExitStack() as stack:
                    play_batch(batch_keys, stack)
                bar.update(len(batch_keys))

    def _play_agent_files(
        self, cache: DemoDataset, names: list[str], agents: list[Any], matches: dict[str, MatchSpec]
    ) -> None:
        """Agent files leave replays, which wait in the cache until they are decoded."""
        paths = {key: cache.folder / f"{key}.replay.json" for key in matches}
        keys = [key for key, path in paths.items() if not path.exists()]
        results: Any = self._env.tools().play_agent_files(
            self._env,
            agents,
            [matches[key] for key in keys],
            names=names,
            replays=[paths[key] for key in keys],
            turn_seconds=TURN_SECONDS,
            overage_seconds=OVERAGE_SECONDS,
        )
        with closing(results):
            for number, result in _progress(results, len(keys)):
                if result.faults:  # An agent that has failed only looks as if it were holding.
                    paths.pop(keys[number]).unlink()
                    match = matches[keys[number]]
                    fault = result.faults[0]
                    self._skip(
                        f"{names[match.seats[fault.seat]]} had status {fault.status} in the "
                        f"game with seed {match.seed}: {fault.text}"
                    )
        replays = [ReplayToDecode(key, paths[key], _imitated_seats(matches[key])) for key in paths]
        self._decode(cache, replays)
        for path in paths.values():
            path.unlink()


def _progress(games: Iterator | None, total: int) -> tqdm:
    return tqdm(games, total=total, unit="game", disable=None, leave=False)


def _imitated_seats(match: MatchSpec) -> list[int]:
    return [seat for seat, agent in enumerate(match.seats) if agent == 0]


def _is_agent(path: Path, env: Env) -> bool:
    """Whether a path in `data` names an agent, as opposed to replays."""
    if not path.is_dir():
        return path.name.lower().endswith(agent_files.SUFFIXES)
    if agent_files.is_agent_file(str(path)):  # Replays may have scripts and notebooks among them.
        return (path / "main.py").is_file() or not any(_is_replay(f, env) for f in walk(path))
    with suppress(UserError):
        return bool(find_checkpoint(path))
    return False


def _is_replay(file: Path, env: Env) -> bool:
    tools = env.tools()
    if tools and {tools.SUFFIX.lower(), ".html"} & {each.lower() for each in file.suffixes}:
        with suppress(UserError):
            return tools.recognises(file)
    return False


def _fingerprint(agent: Policy | Path | str) -> str:
    if isinstance(agent, Policy):
        leaves = (np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(agent.params))
        weights = digest([agent.config["model"], [hashlib.sha256(x).hexdigest() for x in leaves]])
        return weights if agent.temperature == 1 else f"{weights} at {agent.temperature}"
    return digest([*map(checksum, walk(agent))]) if isinstance(agent, Path) else agent
