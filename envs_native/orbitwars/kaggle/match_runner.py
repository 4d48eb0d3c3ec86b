"""Games on `kaggle.Game`, in float64, in which some seats are Kaggle agent files."""

import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from envs_native.orbitwars import flight
from envs_native.orbitwars.agent_files.process import BotProcess, Failure, locate
from envs_native.orbitwars.bots import BOTS
from envs_native.orbitwars.env import OrbitWars
from envs_native.orbitwars.rules import Board
from envs_native.orbitwars.submission.inference import blank_memory
from rtsjax.arena.match import Agent, Fault, MatchSpec, PolicyAgent, Result
from rtsjax.env import Observation, Tree
from rtsjax.nets.network import Network
from rtsjax.runtime.setup import cores

from .episodes import kaggle_configuration, write_episode
from .game import Game, Moves


class KaggleMatchRunner:
    """Plays fixtures between `agents`, from any thread. Leaving it stops the games under way."""

    def __init__(
        self,
        env: OrbitWars,
        agents: Sequence[Agent | Path],
        *,
        turn_seconds: float = 1.0,
        overage_seconds: float = 60.0,
    ) -> None:
        self.env, self.stop = env, threading.Event()
        self._overage = overage_seconds
        self.configuration = kaggle_configuration(env.rules) | {"actTimeout": turn_seconds}
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self._agents = [
                locate(agent, scratch / str(index)) if isinstance(agent, Path) else agent
                for index, agent in enumerate(agents)
            ]
            self._cleanup = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop.set()
        self._cleanup.close()

    def play(self, fixture: MatchSpec, watch: Callable[[dict], None] = lambda _: None) -> Result:
        """One whole game. `watch` is shown seat 0's observation before each turn.

        A bot that fails stays idle for the rest of the game, and is placed last.
        """
        env, seats = self.env, range(len(fixture.seats))
        seeds = np.random.SeedSequence([fixture.seed, *fixture.seats]).generate_state(len(seats))
        actions: list[list[Moves | None]] = []
        faults: dict[int, Fault] = {}
        memories: dict[int, Tree] = {
            index: blank_memory(agent.network)
            for index, agent in enumerate(self._agents)
            if isinstance(agent, PolicyAgent)
        }
        lasted = np.zeros(len(seats), int)
        with ExitStack() as stack, jax.enable_x64(True):
            bots = {}
            for seat, index in enumerate(fixture.seats):
                if isinstance(file := self._agents[index], Path):
                    bots[seat] = BotProcess(file, int(seeds[seat]), self._overage, self.stop)
                    stack.callback(bots[seat].close)
            game = Game(fixture.seed, len(seats), **vars(env.rules))
            while not game.done:
                if self.stop.is_set():
                    raise InterruptedError
                watch(seen := game.observation(0))
                lasted += _scores(seen, len(seats)) > 0
                entropy = [int(seeds[0]), len(actions)]
                moves = self._inside_moves(game.boards, fixture, entropy, memories)
                for seat in sorted(bots.keys() - faults.keys()):
                    try:
                        moves[seat] = bots[seat].act(seen | {"player": seat}, self.configuration)
                    except Failure as failure:
                        faults[seat] = Fault(seat, len(actions), failure.status, str(failure))
                game.step(moves)
                actions.append(moves)
            final = game.observation(0)

        scores = _scores(final, len(seats))
        merit = [(s not in faults, scores[s], 0 if scores[s] else lasted[s]) for s in seats]
        places = tuple(1 + sum(bool(other > own) for other in merit) for own in merit)
        stats = {"launches": final["next_fleet_id"]}
        return Result(places, len(actions), stats, actions, tuple(faults.values()))

    def _inside_moves(
        self, boards: Board, fixture: MatchSpec, entropy: list[int], memories: dict[int, Tree]
    ) -> list[Any]:
        """The moves of policies and built-in bots, and None in the other seats."""
        moves: list[Any] = [None] * len(fixture.seats)
        for index in set(fixture.seats):
            agent, key = self._agents[index], np.array([entropy[0], entropy[1] * 64 + index], "u4")
            if isinstance(agent, Path):
                continue
            if isinstance(agent, str):
                launches = _bot(self.env, agent, boards, key)
            else:
                view = _observe(self.env, boards)
                action, memories[index] = _act(*agent, view, key, memories[index])
                launches = _launches(self.env, boards, action)
            ids, owner, angle, ships = jax.device_get(launches)
            for seat in (seat for seat, sitter in enumerate(fixture.seats) if sitter == index):
                sources = np.flatnonzero((owner == seat) & (ships > 0))
                moves[seat] = [[int(ids[i]), float(angle[i]), int(ships[i])] for i in sources]
        return moves


def play_agent_files(
    env: OrbitWars,
    agents: Sequence[Agent | Path],
    fixtures: Sequence[MatchSpec],
    *,
    names: Sequence[str],
    replays: Sequence[Path] | None = None,
    **options: float,
) -> Iterator[tuple[int, Result]]:
    """Each match's number and result as it ends, a game to a core. `options` are the runner's."""

    def play(host: KaggleMatchRunner, number: int) -> tuple[int, Result]:
        fixture = fixtures[number]
        result = host.play(fixture)
        if replays:
            seated = [names[index] for index in fixture.seats]
            statuses = np.full((result.steps, len(seated)), "ACTIVE", object)
            for fault in result.faults:
                statuses[fault.step :, fault.seat] = fault.status
            actions = result.moves
            write_episode(
                replays[number], env.rules, fixture.seed, seated, actions, statuses.tolist()
            )
        return number, result._replace(moves=None)

    with KaggleMatchRunner(env, agents, **options) as host, ThreadPoolExecutor(cores()) as pool:
        try:
            games = [pool.submit(play, host, number) for number in range(len(fixtures))]
            yield from (game.result() for game in as_completed(games))
        finally:
            host.stop.set()
            pool.shutdown(cancel_futures=True)


def _scores(observation: dict[str, Any], players: int) -> np.ndarray:
    held = [(row[1], row[5]) for row in observation["planets"] if row[1] >= 0]
    flying = [(row[1], row[6]) for row in observation["fleets"]]
    owners, ships = np.array(held + flying, int).reshape(-1, 2).T
    return np.bincount(owners, ships, players)


@jax.jit(static_argnums=0)
def _observe(env: OrbitWars, boards: Board) -> Observation:
    return env.observe(boards)


@jax.jit(static_argnums=0)
def _act(
    network: Network, params: Tree, temperature: Any, view: Observation, key: Any, memory: Tree
) -> tuple[jax.Array, Tree]:
    keys = jax.random.wrap_key_data(key[None], impl="threefry2x32")
    decision = network.act(params, view, keys, jnp.float32(temperature), memory)
    return decision.action, decision.memory


@jax.jit(static_argnums=0)
def _launches(env: OrbitWars, boards: Board, action: jax.Array) -> tuple[jax.Array, ...]:
    orders = env.orders(boards, action).orders
    return _ids(boards), boards.owner[0], orders.angle[0, 0], orders.ships[0, 0]


@jax.jit(static_argnums=(0, 1))
def _bot(env: OrbitWars, name: str, boards: Board, key: Any) -> tuple[jax.Array, ...]:
    keys = jax.random.wrap_key_data(key[None], impl="threefry2x32")
    angle, ships = BOTS[name](env.rules, boards, keys)
    return _ids(boards), boards.owner[0], angle[0], ships[0]


def _ids(boards: Board) -> jax.Array:
    """Kaggle's id for each body that is present."""
    return jnp.cumsum(jax.vmap(flight.present)(boards.sky, boards.step)[0]) - 1
