"""Games on `kaggle.Game`, in float64, in which some seats are Kaggle agent files."""

import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from envs_native.orbitwars.agent_files.process import BotProcess, Failure, locate
from envs_native.orbitwars.aim import Launches
from envs_native.orbitwars.bots import BOTS
from envs_native.orbitwars.constants import SEATS
from envs_native.orbitwars.rules import Board, FleetOrders
from envs_native.orbitwars.simulator import OrbitWarsSimulator, bare, none_blocked
from rtsjax.arena.match import Agent, Fault, MatchSpec, PolicyAgent, Result
from rtsjax.env import Observation
from rtsjax.nets.actor import Actor
from rtsjax.nets.search import Searcher
from rtsjax.runtime.setup import cores

from .episodes import kaggle_configuration, write_episode
from .game import BlockedMoves, Game, Moves, kaggle_blocked, kaggle_moves


class Turn(NamedTuple):
    """By seat. A game's turns are its `Result.moves`."""

    moves: list[Moves | None]  # None for an agent file that has failed.
    blocked: list[BlockedMoves]


class KaggleMatchRunner:
    """Plays matches between `agents`, from any thread. Their files are gathered in `scratch`."""

    def __init__(
        self,
        env: OrbitWarsSimulator,
        agents: Sequence[Agent | Path],
        scratch: Path,
        *,
        turn_seconds: float = 1.0,
        overage_seconds: float = 60.0,
    ) -> None:
        self.env = bare(env)
        self.stop = threading.Event()  # Ends the games under way.
        self._overage = overage_seconds
        self.configuration = kaggle_configuration(self.env.rules) | {"actTimeout": turn_seconds}
        self._agents = [
            locate(agent, scratch / str(index)) if isinstance(agent, Path) else agent
            for index, agent in enumerate(agents)
        ]

    def play(self, match: MatchSpec, watch: Callable[[dict], None] = lambda _: None) -> Result:
        """One whole game. `watch` is shown seat 0's observation before each turn.

        A bot that fails stays idle for the rest of the game, and is placed last.
        """
        seats = range(len(match.seats))
        seeds = np.random.SeedSequence([match.seed, *match.seats]).generate_state(len(seats))
        turns: list[Turn] = []
        counts: dict[str, np.ndarray] = {}
        faults: dict[int, Fault] = {}
        actors = {
            index: Actor(agent.network, agent.params, np.float32(agent.temperature))
            for index, agent in enumerate(self._agents)
            if isinstance(agent, PolicyAgent)
        }
        lasted, returns = np.zeros(len(seats), int), np.zeros(len(seats))
        with ExitStack() as stack, jax.enable_x64(True):
            bots = {}
            for seat, index in enumerate(match.seats):
                if isinstance(file := self._agents[index], Path):
                    bots[seat] = BotProcess(file, int(seeds[seat]), self._overage, self.stop)
                    stack.callback(bots[seat].close)
            game = Game(match.seed, len(seats), **vars(self.env.rules))
            while not game.done:
                if self.stop.is_set():
                    raise InterruptedError
                watch(seen := game.observation(0))
                lasted += game.scores > 0
                turn = self._jitted_moves(game, match, actors, entropy=(seeds[0], len(turns)))
                for seat in sorted(bots.keys() - faults.keys()):
                    view = seen | {"player": seat}
                    try:
                        turn.moves[seat] = bots[seat].act(view, self.configuration)
                    except Failure as failure:
                        faults[seat] = Fault(seat, len(turns), failure.status, str(failure))
                before = game.boards
                game.step(turn.moves)
                returns += np.asarray(_rewards(self.env, before, game.boards))[: len(seats)]
                counts = {name: counts.get(name, 0) + x for name, x in _stats(game, turn).items()}
                turns.append(turn)

        scores = game.scores
        rank = [(s not in faults, scores[s], 0 if scores[s] else lasted[s]) for s in seats]
        places = tuple(1 + sum(bool(other > own) for other in rank) for own in rank)
        return Result(
            places,
            steps=len(turns),
            stats={name: count.tolist() for name, count in counts.items()},
            moves=turns,
            faults=tuple(faults.values()),
            returns=tuple(returns.tolist()),
        )

    def _jitted_moves(
        self, game: Game, match: MatchSpec, actors: dict[int, Actor], entropy: tuple[int, int]
    ) -> Turn:
        """The moves of policies and built-in bots, and None in the seats of agent files."""
        seed, step = entropy
        turn = Turn(moves=[None for _ in match.seats], blocked=[[] for _ in match.seats])
        for index in set(match.seats):
            if isinstance(agent := self._agents[index], Path):
                continue
            bits: Any = np.array([[seed, step * 64 + index]], np.uint32)
            keys = jax.random.wrap_key_data(bits, impl="threefry2x32")
            if isinstance(agent, str):
                launches = _bot_launches(self.env, agent, game.boards, keys)
            else:
                view, memory = _observe(self.env, game.boards), actors[index].memory
                action = actors[index].act(view, keys).action
                if searcher := agent.searcher:
                    seats = np.isin(range(SEATS), np.flatnonzero(np.equal(match.seats, index)))
                    position = game.boards, view, memory, seats[None]
                    action = _overrule(searcher, agent.params, *position, keys, action)
                launches = _policy_launches(self.env, game.boards, action)
            launches = jax.device_get(launches)
            [moves] = kaggle_moves(launches.orders, game.players, game.planet_count)
            [blocked] = kaggle_blocked(launches, game.players, game.planet_count)
            for seat in np.flatnonzero(np.equal(match.seats, index)):
                turn.moves[seat] = moves[seat]
                turn.blocked[seat] = blocked[seat]
        return turn


def _stats(game: Game, turn: Turn) -> dict[str, np.ndarray]:
    """The env's counts for the turn that `game` has just played."""
    stats = {name: np.asarray(count, np.int64)[0] for name, count in game.events.stats().items()}
    return stats | {"blocked_launches": np.array([len(own) for own in turn.blocked])}


def play_agent_files(
    env: OrbitWarsSimulator,
    agents: Sequence[Agent | Path],
    matches: Sequence[MatchSpec],
    *,
    names: Sequence[str],
    replays: Sequence[Path] | None = None,
    **options: float,
) -> Iterator[tuple[int, Result]]:
    """Each match's number and result as it ends, a game to a core. `options` are the runner's."""

    def play(runner: KaggleMatchRunner, number: int) -> tuple[int, Result]:
        match = matches[number]
        ended = runner.play(match)
        if replays:
            path = replays[number]
            seated = [names[index] for index in match.seats]
            write_episode(
                path,
                runner.env.rules,
                match.seed,
                names=seated,
                actions=[turn.moves for turn in ended.moves],
                faults=ended.faults,
                blocked=[turn.blocked for turn in ended.moves],
            )
        return number, ended._replace(moves=None)

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(cores()) as pool:
        runner = KaggleMatchRunner(env, agents, Path(scratch), **options)
        try:
            games = [pool.submit(play, runner, number) for number in range(len(matches))]
            yield from (game.result() for game in as_completed(games))
        finally:
            runner.stop.set()
            pool.shutdown(cancel_futures=True)


_overrule = jax.jit(Searcher.overrule, static_argnums=0)


@jax.jit(static_argnums=0)
def _rewards(env: OrbitWarsSimulator, before: Board, after: Board) -> jax.Array:
    return env.score_whole_game(before, after).reward[0].sum(axis=-1)


@jax.jit(static_argnums=0)
def _observe(env: OrbitWarsSimulator, boards: Board) -> Observation:
    return env.observe(boards)


@jax.jit(static_argnums=0)
def _policy_launches(env: OrbitWarsSimulator, boards: Board, action: jax.Array) -> Launches:
    return env.orders(boards, action)._replace(flights=None)


@jax.jit(static_argnums=(0, 1))
def _bot_launches(env: OrbitWarsSimulator, name: str, boards: Board, keys: jax.Array) -> Launches:
    angle, ships = BOTS[name](env.rules, boards, keys)
    orders = FleetOrders(boards.owner[:, None], angle[:, None], ships[:, None])
    return Launches(orders, none_blocked(len(ships)))
