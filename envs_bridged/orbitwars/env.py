"""The native env's features, aiming, bots and rewards, with Kaggle's engine for the rules."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from envs_bridged.callback import Bridged, Link, blank, cut_off
from envs_bridged.engine import Field
from envs_native.orbitwars import flight, rules
from envs_native.orbitwars.constants import BODIES, COMET_PATH, PLANETS, SEATS
from envs_native.orbitwars.env import OrbitWars
from envs_native.orbitwars.kaggle.boards import rebuild
from envs_native.orbitwars.kaggle.episodes import kaggle_configuration
from envs_native.orbitwars.rules import Board, FleetOrders
from envs_native.orbitwars.simulator import (
    OrbitState,
    ResetChoice,
    count_blocked,
    initial_state,
    no_orders,
)
from envs_native.orbitwars.standalone.observation import ParsedObservation
from rtsjax.env import Observation, Outcome, Settings

from .engine import KaggleBackend


@dataclass(eq=False)
class OrbitWarsKaggle(Bridged, OrbitWars):
    """Orbit Wars on Kaggle's own interpreter. A state's `hidden` part is its `Link`."""

    def engine(self) -> KaggleBackend:
        return KaggleBackend(kaggle_configuration(self.rules), self.fleet_capacity)

    def frame(self) -> dict[str, Field]:
        def counts(*shape: int, low: int = 0, high: int | None = None) -> Field:
            return Field(shape, np.int32, low, high)

        def reals(*shape: int) -> Field:
            return Field(shape, float)

        parsed = ParsedObservation(
            episode_steps=counts(),
            ship_speed=reals(),
            step=counts(high=self.episode_steps),
            player=counts(high=0),
            players=counts(low=2, high=SEATS),
            spin=reals(),
            offset=reals(PLANETS, 2),
            radius=reals(PLANETS),
            orbits=Field((PLANETS,), bool),
            production=counts(PLANETS),
            ids=counts(BODIES, low=-1),
            owner=counts(BODIES, low=-1, high=SEATS - 1),
            ships=counts(BODIES),
            comet_path=reals(COMET_PATH, 2),
            comet_start=counts(),
            comet_length=counts(high=COMET_PATH),
            fleets=reals(self.fleet_capacity, 3),
            cargo=counts(self.fleet_capacity, 2),
            flying=counts(SEATS),
        )
        ending = {"over": Field((), bool), "won": Field((SEATS,), bool)}
        return parsed._asdict() | ending | {"unseen_fleets": counts()}

    def level(self, seed: int) -> np.ndarray:  # type: ignore[override]
        return np.array(divmod(seed, 2**32), np.uint32)

    def reset(self, keys: jax.Array, settings: Settings) -> tuple[OrbitState, Observation]:
        setup = self._draw_setup(keys, settings, jnp.full(len(keys), -1, jnp.int32))
        link, boards, _ = self._turn(None, setup, orders=no_orders(len(keys)), settings=settings)
        return initial_state(boards, link, setup), blank(link, self.observe(boards))

    def step(
        self, state: OrbitState, action: jax.Array, keys: jax.Array, settings: Settings
    ) -> tuple[OrbitState, Observation, Outcome]:
        (orders, blocked, _), keys = self._all_orders(state.board, action, keys, settings)
        setup = self._draw_setup(keys, settings, state.level)
        link, boards, frame = self._turn(state, setup, orders=orders, settings=settings)
        present = jax.vmap(flight.present)(boards.sky, boards.step)
        launched = jax.vmap(rules.is_legal)(state.board, orders)[:, 0]
        captured = present & (boards.owner != state.board.owner)
        stats = {
            "launches": jax.vmap(rules.by_seat)(launched, state.board.owner),
            "blocked_launches": count_blocked(state.board, blocked),
            "fleet_overflow": frame["unseen_fleets"],
            "captures": jax.vmap(rules.by_seat)(captured, boards.owner),
        }
        place = jax.vmap(rules.places)(boards)
        place = jnp.where(frame["won"], 1, jnp.maximum(place, 1 + frame["over"][:, None]))
        stops = self._stops(state, keys, settings)
        score = jax.vmap(self._score_game)
        after, outcome = score(state, boards, frame["over"], place, stats, stops)
        after = after._replace(hidden=link, orders=orders, blocked=blocked)
        fresh = initial_state(boards, link, setup)
        after = jax.tree.map(partial(jax.vmap(jnp.where), state.done), fresh, after)
        observation, outcome = cut_off(link, self.observe(boards), outcome)
        return after._replace(done=outcome.done), observation, outcome

    def _turn(
        self, state: OrbitState | None, setup: ResetChoice, orders: FleetOrders, settings: Settings
    ) -> tuple[Link, Board, dict[str, jax.Array]]:
        """Without a `state`, every game begins."""
        link = state.hidden if state else None
        restart = state.done if state else jnp.ones(len(setup.level), bool)
        start = {"seed": jnp.asarray(settings.levels)[setup.level], "players": setup.players}
        moves = {name: column[:, 0] for name, column in orders._asdict().items()}
        link, frame = self.exchange(link, restart, start, moves, idle=settings.idle)
        return link, rebuild(ParsedObservation(*map(frame.get, ParsedObservation._fields))), frame
