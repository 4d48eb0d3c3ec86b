"""Mid-game Orbit Wars traffic, played again by Kaggle's interpreter, our rules and our env."""

import gc
import pickle
from collections import deque
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.timing import Job, compiled
from envs_bridged.orbitwars.engine import DirectGame, kaggle_environments
from envs_native.orbitwars import rules
from envs_native.orbitwars.constants import COMET_STEPS
from envs_native.orbitwars.env import OrbitWars
from envs_native.orbitwars.kaggle.episodes import kaggle_configuration
from envs_native.orbitwars.kaggle.game import kaggle_moves
from envs_native.orbitwars.rules import FleetOrders, Rules
from envs_native.orbitwars.simulator import OrbitState
from rtsjax.base.errors import UserError
from rtsjax.env import Observation, Settings, stack_levels
from rtsjax.runtime import devices
from rtsjax.runtime.devices import BATCH, REPLICATED, TIME_BATCH
from rtsjax.runtime.ops import scan_blocks

OPENING = 50  # Turns before the timed ones. Kaggle makes comets in turns 49 and 149.
TURNS = 60  # Timed turns of our rules and env.
# A turn costs the interpreter mostly its tests of each fleet against each planet, and whole games
# include an opening with few fleets. From this turn on, the recorded games have 480 such pairs a
# turn, against 550 in whole ladder games and 600 in the recorded mid-game alone.
FIRST_TURN = 20


class InterpretedGame:
    """A game that Kaggle's interpreter plays over and over. `orders`: [turns, rounds, BODIES]."""

    def __init__(self, config: Rules, seed: int, players: int, orders: FleetOrders) -> None:
        game = DirectGame(kaggle_configuration(config), seed, players)
        self._moves = kaggle_moves(orders, players, len(game.observation.planets))

        # Making comets takes as long as hundreds of turns, so only the stretches between are timed.
        last = len(self._moves)
        self._saved: list[tuple[range, bytes]] = []
        for first in [FIRST_TURN, *(step for step in COMET_STEPS if FIRST_TURN < step < last)]:
            self._advance(game, range(game.observation.step, first))
            stop = min([last, *(step - 1 for step in COMET_STEPS if step > first)])
            self._saved.append((range(first, stop), pickle.dumps(game)))
        self.rewind()

    @property
    def planets(self) -> list[list[float]]:
        """Kaggle's rows: after `play`, those of the last turn."""
        return self._stretches[-1][1].observation.planets

    def rewind(self) -> None:
        self._stretches = [(turns, pickle.loads(game)) for turns, game in self._saved]

    def play(self) -> int:
        """Play the timed turns, and return their number."""
        for turns, game in self._stretches:
            self._advance(game, turns)
        return sum(len(turns) for turns, _ in self._stretches)

    def _advance(self, game: DirectGame, turns: range) -> None:
        for turn in turns:
            game.step(self._moves[turn])


class OrbitWarsTraffic:
    """Games in which planets attack what they can take, at about the ladder's rate."""

    def __init__(self, env: OrbitWars, games: int) -> None:
        if env.angle_bins or env.episode_steps <= OPENING + TURNS + 1:
            raise UserError("The benchmark needs env.angle_bins=0 and env.episode_steps over 111.")
        kaggle_environments()  # If it is missing, say so before anything is compiled.
        self.env = env.without_bots()
        crowded = np.diff(np.floor(np.arange(games + 1) * env.four_player_share)) > 0
        self.players = np.where(crowded, 4, 2).astype(np.int32)
        levels = jax.device_put(stack_levels([env.level(seed) for seed in range(games)]))
        numbers = jnp.arange(games, dtype=jnp.int32)
        players = jnp.asarray(self.players)
        self.settings = Settings(levels, numbers, players, play_out=numbers * 0 + 1)
        self.keys = jax.random.split(jax.random.key(0), games)

    def record(self) -> None:
        self.start, (self.actions, self.orders, fleets, over) = jax.jit(self._record)()
        self.running = np.flatnonzero(~np.asarray(over).any(axis=0))
        self.summary = {
            "fleets in flight": float(fleets[OPENING:, self.running].mean()),
            "launches a turn": float((self.orders.ships[OPENING:, self.running] > 0).sum())
            / (TURNS * len(self.running)),
            "fleet capacity": self.env.fleet_capacity,
        }

    def findings(self, jobs: dict[str, Job]) -> dict[str, Any]:
        return {"traffic": self.summary}

    def close(self) -> None:
        pass

    def _act(self, view: Observation, key: jax.Array) -> jax.Array:
        gain = view.pairs[..., self.env.spec.pair_features.index("gain")]
        logits = jnp.pad(2.5 * (gain > 0), ((0, 0), (0, 0), (1, 0), (0, 0)), constant_values=5)
        option = jax.random.categorical(key, jnp.where(view.masks["target"], logits, -1e9), axis=-2)
        target = jnp.take_along_axis(view.candidates, option[..., None, :] - 1, axis=-2)[..., 0, :]
        action = jnp.zeros((*target.shape, len(self.env.spec.heads)), jnp.int32)
        return action.at[..., 0].set(jnp.where(option > 0, target + 1, 0))

    def _record(self) -> tuple[OrbitState, tuple[Any, ...]]:
        def turn(carry: tuple[OrbitState, Observation, OrbitState], index: jax.Array) -> tuple:
            state, view, start = carry
            start = jax.lax.cond(index == OPENING, lambda: state, lambda: start)
            action = self._act(view, jax.random.fold_in(jax.random.key(1), index))
            state, view, outcome = self.env.step(state, action, self.keys, self.settings)
            fleets = (state.board.fleets.until >= state.board.step[:, None]).sum(axis=1)
            return (state, view, start), (action, state.orders, fleets, outcome.done)

        state, view = self.env.reset(self.keys, self.settings)
        view = jax.tree.map(jnp.zeros_like, view)
        turns = jnp.arange(OPENING + TURNS)
        history: tuple[Any, ...]
        (_, _, start), history = jax.lax.scan(turn, (state, view, state), turns)
        return start, history

    def jobs(self, games: int, device_count: int | None) -> dict[str, Job]:
        """The games that lasted, repeated or cut to a batch of `games`."""
        pick = np.resize(self.running, games)
        start, keys = jax.tree.map(lambda leaf: leaf[pick], (self.start, self.keys))
        recorded = self.actions, self.orders
        actions, orders = jax.tree.map(lambda leaf: leaf[OPENING:, pick], recorded)
        settings = Settings(self.settings.levels, *(leaf[pick] for leaf in self.settings[1:4]))

        def bare(start: OrbitState, orders: FleetOrders) -> Any:
            def turn(board: rules.Board, orders: FleetOrders) -> Any:
                return rules.step(self.env.rules, board, start.hidden, orders)

            return jax.lax.scan(turn, start.board, orders)

        def full(start: OrbitState, actions: jax.Array, keys: jax.Array, settings: Settings) -> Any:
            def turn(carry: tuple[OrbitState, Observation], inputs: tuple[Any, ...]) -> Any:
                action, (keys, numbers, *terms) = inputs
                # Games restart at training's rate, one in 150 steps, but late, so that the
                # traffic stays that of the mid-game.
                left = OPENING + TURNS - carry[0].board.step
                due = (left == 1 + numbers % 30) & (left <= 12)
                state = carry[0]._replace(done=carry[0].done | due)
                own = Settings(settings.levels, *terms)
                state, view, outcome = self.env.step(state, action, keys, own)
                return (state, view), outcome

            view = jax.tree.map(jnp.zeros_like, jax.eval_shape(self.env.observe, start.board))
            fixed = keys, devices.game_numbers(len(keys)), *settings[1:4]
            inputs = actions, [jax.lax.broadcast(each, (TURNS,)) for each in fixed]
            return scan_blocks(turn, (start, view), inputs, self.env.block())

        mesh = devices.mesh(device_count, games)
        steps = games * TURNS
        layout = BATCH, TIME_BATCH, BATCH, Settings(REPLICATED, BATCH, BATCH, BATCH)  # type: ignore[arg-type]
        return {
            "rules": compiled(bare, mesh, layout[:2], (start, orders), steps),
            "env": compiled(full, mesh, layout, (start, actions, keys, settings), steps),
        }

    def interpreted(self) -> list[InterpretedGame]:
        """The games that lasted, in Kaggle's interpreter."""
        orders = jax.device_get(self.orders)
        games = []
        for seed in self.running.tolist():
            players = int(self.players[seed])
            own = FleetOrders(*(column[:, seed] for column in orders))
            games.append(InterpretedGame(self.env.rules, seed, players=players, orders=own))
        return games

    def baseline(self) -> Job:
        """Kaggle's bare `interpreter` on the same games and moves, one game to a run."""
        games = deque(self.interpreted())

        def prepare() -> None:
            games.rotate(-1)  # The next one to play goes last.
            games[-1].rewind()

        def run() -> int:
            gc.disable()  # A collection would charge the interpreter for visiting JAX's objects.
            try:
                return games[-1].play()
            finally:
                gc.enable()

        return Job(run, prepare=prepare)
