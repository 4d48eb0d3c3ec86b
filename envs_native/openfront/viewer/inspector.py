"""A policy's actions, values and probabilities in one game, outside any batch."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from envs_native.openfront.actions import ActionSpace
from envs_native.openfront.base_env import view_of_game
from envs_native.openfront.scene import ORDERS, Scene, SeatOrders
from envs_native.openfront.terrain import Terrain
from rtsjax.base.errors import UserError
from rtsjax.env import EnvWrapper, Observation
from rtsjax.nets import categorical

from .words import ORDER_NAMES

if TYPE_CHECKING:
    from rtsjax.policy import Policy


class Inspection(NamedTuple):
    """Every field leads with the seats. The last two are given the order that was picked."""

    orders: SeatOrders
    value: Any
    win: Any
    order_probs: Any  # [len(ORDERS)]
    player_probs: Any  # [N], where row 0 is free land
    block_probs: Any  # [rows, columns]. Without a grid, it is 1 at the site that the env picks.

    def likeliest(self, seat: int, count: int) -> list[tuple[str, float]]:
        probs = zip(ORDER_NAMES.values(), self.order_probs[seat].tolist(), strict=True)
        ranked = sorted(probs, key=lambda pair: -pair[1])
        return [(name, round(prob, 3)) for name, prob in ranked[:count] if prob >= 0.001]


class PolicyInspector:
    """Probabilities are at the policy's temperature. With no `seed`, it picks the likeliest."""

    def __init__(self, policy: "Policy", env: Any, seed: int | None = None) -> None:
        if isinstance(env, EnvWrapper):
            raise UserError(f"{policy.name} needs env.wrappers, which only a batch of games has.")
        self.policy, self.env, self._seed = policy, env, seed
        self.at_player = np.isin(list(ORDERS), env.actions.needs["player"])
        self.at_site = np.array([order.site is not None for order in ORDERS.values()])

    def begin(self, terrain: Terrain, minutes: int | None, tile_map: Callable[[], Any]) -> None:
        """`minutes` is the game's own time limit, and `tile_map` gives its current tiles."""
        self.block = int(terrain.block)  # Tiles along a block.
        self._terrain = jax.device_put(terrain)
        self._minutes = minutes or self.env.minutes
        self._tile_map = tile_map
        self._steps = 0
        self._actor = self.policy.actor()
        if self._seed is None:
            self._actor.temperature = 0.0

    def act(self, scene: Scene) -> Inspection:
        """The game's next step."""
        inspection = self._inspect(self._actor.act, scene, np.ones(len(ORDERS), bool))
        self._steps += 1
        return inspection

    def peek(self, scene: Scene, kinds: np.ndarray) -> Inspection:
        """That step, held to some of ORDERS and not taken. A seat with none has zeros for them."""
        return self._inspect(self._actor.peek, scene, kinds)

    def _inspect(self, decide: Any, scene: Scene, kinds: np.ndarray) -> Inspection:
        tile_map = self._tile_map() if self.env.tiles else None
        view = view_of_game(self.env, self._minutes, scene, self._terrain, tile_map)
        view = jax.tree.map(lambda leaf: leaf[None], jax.device_get(view))
        view.masks["order"] = view.masks["order"] & kinds[:, None]
        key_data = jnp.array([[self._seed or 0, self._steps + 1]], jnp.uint32)
        output = decide(view, jax.random.wrap_key_data(key_data, impl="threefry2x32"))
        read = partial(_read, temperature=self.policy.temperature, space=self.env.actions)
        return jax.device_get(read(scene, self._terrain, view, output))


@partial(jax.jit, static_argnames=("temperature", "space"))
def _read(
    scene: Scene,
    terrain: Terrain,
    view: Observation,
    output: Any,
    *,
    temperature: float,
    space: ActionSpace,
) -> Inspection:
    """The policy's output for a batch of one game, in the terms of its scene."""
    probs = {
        name: categorical.chances(log_probs, temperature)[0, ..., 0]
        for name, log_probs in output.log_probs.items()
    }
    seats = jnp.arange(len(scene.may), dtype=jnp.int32)
    rows = jax.vmap(space.outlook, (None, None, 0))(scene, terrain, seats).rows
    rows = jnp.pad(rows, ((0, 0), (2, 0)))  # The pointer begins with nobody and the seat.
    by_row = jnp.zeros(scene.may.shape, jnp.float32).at[seats[:, None], rows]
    orders = space.decode(scene, terrain, output.action[0, :, 0])
    site = seats, orders.y // terrain.block, orders.x // terrain.block
    picked = jnp.zeros(scene.sites.shape).at[site].set(1)
    return Inspection(
        orders=orders,
        value=output.value[0],
        win=jax.nn.sigmoid(output.win_logit[0]),
        order_probs=probs["order"] * view.masks["order"][0, ..., 0],
        player_probs=by_row.add(probs["player"][:, : rows.shape[1]]),
        block_probs=probs.get("cell", picked).reshape(scene.sites.shape),
    )
