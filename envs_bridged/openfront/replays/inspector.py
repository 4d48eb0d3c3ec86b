"""What a policy makes of the scenes of one game, outside any batch."""

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from envs_bridged.openfront.simulation import Simulation
from envs_native.openfront import actions, maps
from envs_native.openfront.scene import ORDERS, Orders, Scene
from rtsjax.nets import categorical

if TYPE_CHECKING:
    from rtsjax.policy import Policy

AT_PLAYER = np.array([order.player for order in ORDERS.values()])
AT_SITE = np.array([order.site is not None for order in ORDERS.values()])


class Advice(NamedTuple):
    """Every field leads with the seats. The last two are given the order that was picked."""

    orders: Orders
    value: Any
    win: Any
    chances: Any  # Of each of ORDERS.
    players: Any  # Of each row, where 0 is free land.
    blocks: Any  # [rows, columns]

    def likeliest(self, seat: int, count: int) -> list[tuple[str, float]]:
        ranked = sorted(zip(ORDERS, self.chances[seat].tolist(), strict=True), key=lambda x: -x[1])
        return [(name, round(chance, 3)) for name, chance in ranked[:count] if chance >= 0.001]


class Advisor:
    """Its chances are those at the policy's temperature. With no `seed`, it picks the likeliest."""

    def __init__(self, policy: "Policy", env: Any, seed: int | None = None) -> None:
        self.policy, self.env, self._seed = policy, env, seed or 0
        self._temperature = 0.0 if seed is None else policy.temperature
        self._look = jax.jit(self._trace, static_argnums=0)

    def begin(self, game: Simulation) -> None:
        self._game, self._terrain = game, jax.device_put(maps.coarsen(game.terrain()))
        self._minutes = game.info["config"].get("maxTimerValue") or self.env.minutes
        self._before = self._memory = None
        self._decisions = 0

    def advise(self, scene: Scene) -> Advice:
        """The next decision of the game."""
        self._decisions += 1
        self._scene, self._before = scene, self._memory
        self._chart = self._game.chart() if self.env.tiles else None
        advice, self._memory = self._ask(np.ones((len(scene.may), len(ORDERS)), bool))
        return advice

    def among(self, kinds: np.ndarray) -> Advice:
        """The last decision again, held to some of ORDERS. A seat that has none has no chances."""
        return self._ask(np.tile(kinds, (len(self._scene.may), 1)))[0]

    def _ask(self, kinds: np.ndarray) -> tuple[Advice, Any]:
        memory = self._before
        if memory is None:  # Always an array, so that one compilation serves.
            memory = self.policy.network.memory_for((1, len(kinds), 1))
        entropy = np.array([self._seed, self._decisions], np.uint32)
        seen = self._scene, self._terrain, self._chart
        given = self.policy.params, *seen, kinds, entropy, memory
        advice, memory = self._look(self._minutes, *given)
        return jax.device_get(advice), memory

    def _trace(
        self,
        minutes: int,
        params: Any,
        scene: Scene,
        terrain: Any,
        chart: Any,
        kinds: Any,
        entropy: Any,
        memory: Any,
    ) -> tuple[Advice, Any]:
        env, seats = dataclasses.replace(self.env, minutes=minutes), jnp.arange(len(kinds))
        view = env.view(scene, terrain, chart)
        allowed = view.masks["order"] & kinds[..., None]
        view = jax.tree.map(lambda x: x[None], view._replace(masks=view.masks | {"order": allowed}))
        key = jax.random.wrap_key_data(entropy[None], impl="threefry2x32")
        decision = self.policy.network.act(params, view, key, self._temperature, memory)
        chances = {
            name: categorical.chances(log_probs, self.policy.temperature)[0, ..., 0]
            for name, log_probs in decision.log_probs.items()
        }
        rivals = jax.vmap(actions.rivals, (None, 0, None))(scene, seats, env.rivals)
        rows = jnp.pad(rivals, ((0, 0), (2, 0)))  # The pointer begins with nobody and the seat.
        players = jnp.zeros(scene.may.shape, jnp.float32).at[seats[:, None], rows]
        advice = Advice(
            actions.decode(scene, decision.action[0, :, 0], env.rivals),
            decision.value[0],
            jax.nn.sigmoid(decision.win_logit[0]),
            chances["order"] * allowed[..., 0],
            players.add(chances["player"][:, : rows.shape[1]]),
            chances["cell"].reshape(scene.sites.shape),
        )
        return advice, decision.memory
