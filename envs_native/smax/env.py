"""The `smax` env: a team of units against JaxMARL's heuristic enemy."""

import contextlib
import io
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import jax
import jax.numpy as jnp

from rtsjax.base.errors import check_choice, require
from rtsjax.base.fields import Positive
from rtsjax.env import Head, SingleGame, Tree, Turn, View

from . import features

ORDERS = ("north", "east", "south", "west", "stop", "attack")  # The first five are JaxMARL's own.
ATTACK = ORDERS.index("attack")


@dataclass
class Smax(SingleGame):
    """Each unit is a player with its own observation, and all share the team's reward."""

    map: str = "2s3z"  # One of JaxMARL's scenarios, such as 5m_vs_6m or smacv2_5_units.
    max_steps: Positive = 100  # A game that lasts longer is lost.
    see_enemy_actions: bool = True  # A unit sees what the enemies in its sight last did.
    walls_cause_death: bool = True  # A unit that touches the edge of the map dies.
    attack_mode: Literal["closest", "random"] = "closest"  # How an enemy picks a new target.

    actions = (
        Head("order", "choice", ORDERS, prior=(0, 0, 0, 0, 0, 3.0)),
        Head("target", "pointer", follows="order", rows=(-1,) * ATTACK + (0,)),
    )

    @property
    def players(self) -> int:  # type: ignore[override]
        return self.rules.num_allies

    @property
    def teams(self) -> tuple[int, ...]:  # type: ignore[override]
        return (0,) * self.players

    @cached_property
    def rules(self) -> Any:
        """JaxMARL's env. It makes arrays as it is imported, which a trace must not capture."""
        with _silenced(), jax.enable_x64(False), jax.ensure_compile_time_eval():
            smax = require("jaxmarl", "smax").environments.smax
            check_choice("env.map", self.map, smax.smax_env.MAP_NAME_TO_SCENARIO)
            return smax.HeuristicEnemySMAX(
                scenario=smax.map_name_to_scenario(self.map),
                max_steps=self.max_steps,
                see_enemy_actions=self.see_enemy_actions,
                walls_cause_death=self.walls_cause_death,
                attack_mode=self.attack_mode,
            )

    def init(self, key: jax.Array) -> Tree:
        return self.rules.reset(key)[1]

    def step(self, state: Tree, action: Any, key: jax.Array) -> tuple[Tree, Turn]:
        """A dead unit's order does nothing."""
        rules = self.rules
        order = action["order"]
        codes = jnp.where(order == ATTACK, ATTACK + action["target"], order)
        codes = jnp.where(state.state.unit_alive[: self.players], codes, ORDERS.index("stop"))
        actions = dict(zip(rules.agents, codes.reshape(-1), strict=True))
        _, state, rewards, dones, _ = rules.step_env(key, state, actions)
        allies, enemies = jnp.split(state.state.unit_alive, [self.players])
        won = allies.any() & ~enemies.any()
        return state, Turn(rewards[rules.agents[0]], terminated=dones["__all__"], won=won)

    def observe(self, state: Tree, player: jax.Array) -> View:
        rules = self.rules
        seen, legal = rules.get_obs(state), rules.get_avail_actions(state)
        row = jnp.stack([seen[agent] for agent in rules.agents])[player]
        mask = jnp.stack([legal[agent] for agent in rules.agents])[player] > 0
        in_range = mask[ATTACK:]
        own, others, visible = features.of_unit(rules, row, in_range, player)
        return View(
            own,
            mask={"order": jnp.append(mask[:ATTACK], in_range.any()), "target": in_range},
            acts=own["health"] > 0,
            entities=others,
            present=visible,
        )


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """Importing JaxMARL prints, and resets the standard streams, which would mute a notebook."""
    streams = {name: getattr(sys, name) for name in ("stdout", "stderr", "__stdout__")}
    vars(sys).update(dict.fromkeys(("stdout", "__stdout__"), io.StringIO()))
    try:
        yield
    finally:
        vars(sys).update(streams)
