"""Whole games between policies and built-in bots, batched over the devices."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from rtsjax.base.errors import EngineError
from rtsjax.env import Env, Observation, Settings, Shown, Tree, action_shape, stack_levels, to_slots
from rtsjax.nets.network import Network
from rtsjax.nets.search import Searcher
from rtsjax.runtime import devices, ops
from rtsjax.runtime.devices import BATCH, REPLICATED

ATTEMPTS = 10  # How often a game is begun, if its engine keeps losing it.


class PolicyAgent(NamedTuple):
    network: Network
    params: Tree
    temperature: float
    searcher: Searcher | None = None


Agent = PolicyAgent | str  # A string names one of the env's bots.
Watch = Callable[[Observation, np.ndarray], None]  # Before each step, with the games still on.
Show = Callable[[int, Shown], None]  # After each step of a game, with its number.


class MatchSpec(NamedTuple):
    """One game to be played."""

    seed: int
    seats: tuple[int, ...]  # The index of the agent in each seat.


class Fault(NamedTuple):
    """How an agent file dropped out of a game."""

    seat: int
    step: int
    status: str  # ERROR, TIMEOUT or INVALID
    text: str


class Result(NamedTuple):
    places: tuple[int, ...]  # By seat. Every winner has 1.
    steps: int
    stats: Mapping[str, int | list[int]]  # `Outcome.stats`, summed. A list is by seat.
    moves: Tree = None  # `Env.moves` of each step, stacked, if it was recorded.
    faults: tuple[Fault, ...] = ()
    returns: tuple[float, ...] = ()  # By seat: the sum of its rewards.


class MatchState(NamedTuple):
    """A batch of games under way. What a game does after its end is not counted."""

    state: Tree
    observation: Observation
    keys: jax.Array
    over: jax.Array  # bool [B]
    steps: jax.Array  # int32 [B]
    places: jax.Array  # int32 [B, P]
    lost: jax.Array  # bool [B]: a fault of the engine ended the game
    returns: jax.Array  # float32 [B, P]


def local_mesh(games: int) -> Mesh:
    """As many local devices as share `games` evenly. `jax.default_device` may ask for CPUs."""
    found = jax.local_devices() if ops.accelerated() else devices.local_cpus()
    count = max(count for count in range(1, len(found) + 1) if games % count == 0)
    return Mesh(np.array(found[:count]), (devices.AXIS,))


class Arena:
    """Plays matches `batch` at a time. The env and each network are compiled once.

    With `translate`, what it shows of a step comes from `Env.translate`, so bots' moves are in it.
    """

    def __init__(self, env: Env, mesh: Mesh, batch: int, *, translate: bool = False) -> None:
        self._translate = translate
        self._mesh = mesh
        self.env = env
        self.batch = batch + -batch % mesh.size
        layout = Settings(REPLICATED, BATCH, BATCH, BATCH, BATCH, idle=BATCH)  # type: ignore[arg-type]
        self._start = devices.jit_shard_map(self._reset, mesh, (BATCH, layout), BATCH)
        self._step = devices.jit_shard_map(self._advance, mesh, (BATCH, BATCH, layout), BATCH, 0)
        self._act = cache(self._compile_act)

    def play(
        self,
        agents: Sequence[Agent],
        matches: Sequence[MatchSpec],
        *,
        play_out: float = math.inf,
        record: bool = False,
        watch: Watch | None = None,
    ) -> Iterator[tuple[int, Result]]:
        """Each game's number and result, as it ends. A game depends only on its match.

        The first `play_out` games are played to their end, and the rest until they are decided.
        A game that its engine loses is played again.
        """
        queue = list(range(len(matches)))
        losses = Counter[int]()
        while queue:
            some, queue = queue[: self.batch], queue[self.batch :]
            batch = [matches[number] for number in some]
            whole = np.array(some) < play_out
            for game, result in self._play(agents, batch, whole, record=record, watch=watch):
                number = some[game]
                if result:
                    yield number, result
                    continue
                queue.append(number)
                losses[number] += 1
                if losses[number] == ATTEMPTS:
                    lost = f"the game with seed {matches[number].seed} {ATTEMPTS} times"
                    advice = "The warnings above hold its errors."
                    raise EngineError(f"The engine lost {lost}. {advice}")

    def demonstrate(
        self, agents: list[Agent], matches: list[MatchSpec], play_out: list[bool], show: Show
    ) -> list[Result | None]:
        """Play at most one batch, once. A game that its engine loses has no result."""
        results = dict(self._play(agents, matches, np.array(play_out), show=show))
        return [results[game] for game in range(len(matches))]

    def _play(
        self,
        agents: Sequence[Agent],
        wanted: Sequence[MatchSpec],
        play_out: np.ndarray,
        *,
        record: bool = False,
        watch: Watch | None = None,
        show: Show | None = None,
    ) -> Iterator[tuple[int, Result | None]]:
        """Play one batch. Copies fill it up, and are over from the start."""
        spec = self.env.spec
        padded = np.resize(range(len(wanted)), self.batch)
        matches = [wanted[number] for number in padded]
        seating = np.array([m.seats + (-1,) * (spec.players - len(m.seats)) for m in matches])
        bots = [spec.bots.index(agent) if isinstance(agent, str) else -1 for agent in agents]
        levels = {seed: self.env.level(seed) for seed in {match.seed for match in matches}}
        settings = Settings(
            self._place(stack_levels([levels[match.seed] for match in matches]), REPLICATED),
            level=self._place(np.arange(self.batch, dtype=np.int32)),
            players=self._place((seating >= 0).sum(axis=1, dtype=np.int32)),
            play_out=self._place(play_out[padded].astype(np.int32)),
            bots=self._place(np.array([*bots, -1], np.int32)[seating]),
            idle=self._place(np.arange(self.batch) >= len(wanted)),
        )
        # With no opponent, every agent meets the same luck.
        seeds = [[m.seed, *(0 if spec.solo else agent for agent in m.seats)] for m in matches]
        entropy = [np.random.SeedSequence(seed).generate_state(2) for seed in seeds]
        games = self._start(np.stack(entropy), settings)
        idle = self._place(np.zeros(action_shape(spec.heads, games.observation), np.int32))
        policies, memories = [], []
        for index, agent in enumerate(agents):
            if isinstance(agent, PolicyAgent) and (seating == index).any():
                params = self._place(agent.params, REPLICATED)
                seats = self._place(seating == index)
                temperature = np.float32(agent.temperature)
                act = self._act(agent.network, agent.searcher)
                policies.append(partial(act, params, temperature, seats))
                memories.append(self._place(agent.network.blank_memory(games.observation)))
        running = ~np.asarray(games.over)
        counts: dict[str, np.ndarray] = {}
        history = []
        while running.any():
            if watch:
                watch(games.observation, running)
            action = idle
            for number, act in enumerate(policies):
                action, memories[number] = act(games, action, memories[number])
            if show:  # A copy, since the step reuses the buffers of `games`.
                seen = jax.tree.map(np.array, games.observation)
            games, outcome, moves, translated = self._step(games, action, settings)
            news = outcome.stats, moves if record else None, games.over
            stats, moves, over = jax.device_get(news)  # One wait for the device.
            counts = {name: counts.get(name, 0) + x.astype(np.int64) for name, x in stats.items()}
            history.append(moves)
            if show:
                step = jax.device_get((seen, action if translated is None else translated, outcome))
                for game in np.flatnonzero(running).tolist():
                    view, chosen, own = jax.tree.map(lambda x, k=game: x[k].copy(), step)
                    show(game, Shown.of_action(view, chosen, own))
            for game in np.flatnonzero(running & over).tolist():
                yield game, _result(games, game, len(wanted[game].seats), counts, history)
            running = ~over
        self.env.check()

    def _place(self, arrays: Tree, layout: Any = BATCH) -> Tree:
        return jax.device_put(arrays, devices.shardings(self._mesh, layout))

    def _reset(self, entropy: jax.Array, settings: Settings) -> MatchState:
        keys = jax.random.wrap_key_data(entropy, impl="threefry2x32")
        state, observation = self.env.reset(_fold_in(keys, 0), settings)
        steps = jnp.zeros(len(keys), jnp.int32)
        places = jnp.zeros((len(keys), self.env.spec.players), jnp.int32)
        over: Any = settings.idle
        keys, lost, returns = _fold_in(keys, 1), steps > 0, places.astype(jnp.float32)
        return MatchState(state, observation, keys, over, steps, places, lost, returns)

    def _advance(self, games: MatchState, action: jax.Array, settings: Settings) -> tuple:
        keys = _fold_in(games.keys, 0)
        settings = settings._replace(idle=games.over)
        state, observation, outcome = self.env.step(games.state, action, keys, settings)
        counts = outcome.valid & ~games.over[:, None]
        places = jnp.where(counts, outcome.place, games.places)
        if self.env.spec.solo:  # With nobody to be ahead of, a game that is cut off is not won.
            places = jnp.where(counts & ~outcome.terminated, jnp.maximum(places, 2), places)
        returns = games.returns + jnp.where(counts, outcome.reward.sum(axis=-1), 0)
        over = games.over | outcome.done
        steps = games.steps + ~games.over
        lost = games.lost | (outcome.fault & ~games.over)
        translated = self.env.translate(games.state, state) if self._translate else None
        keys = _fold_in(games.keys, 1)
        games = MatchState(state, observation, keys, over, steps, places, lost, returns)
        return games, outcome, self.env.moves(state), translated

    def _compile_act(self, network: Network, searcher: Searcher | None) -> Callable[..., tuple]:
        """Unlike an `Actor`, one sharded call both acts and merges, with no other output."""

        def act(
            params: Tree, temperature: Any, seats: Any, games: MatchState, others: Any, memory: Tree
        ) -> tuple[jax.Array, Tree]:
            view = games.observation
            keys = _fold_in(games.keys, 2)
            own = network.act(params, view, keys, temperature, memory)
            action = jnp.where(to_slots(seats, view)[..., None], own.action, others)
            if searcher:
                known = self.env.known(games.state)
                action = searcher.overrule(params, known, view, memory, seats, keys, action)
            return action, own.memory

        layout = (REPLICATED, REPLICATED, *[BATCH] * 4)
        return devices.jit_shard_map(act, self._mesh, layout, BATCH)


def _result(
    games: MatchState, game: int, players: int, counts: dict[str, np.ndarray], history: list[Tree]
) -> Result | None:
    """The result of a game that has just ended, or None if its engine lost it."""
    places, steps, lost, returns = jax.device_get(
        (games.places, games.steps, games.lost, games.returns)
    )
    if lost[game]:
        return None
    return Result(
        places=tuple(places[game, :players].tolist()),
        steps=int(steps[game]),
        stats={name: count[game].tolist() for name, count in counts.items()},
        moves=jax.tree.map(lambda *moves: np.stack([each[game] for each in moves]), *history),
        returns=tuple(returns[game, :players].tolist()),
    )


def _fold_in(keys: jax.Array, purpose: int) -> jax.Array:
    return jax.vmap(jax.random.fold_in, (0, None))(keys, purpose)
