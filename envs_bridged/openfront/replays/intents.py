"""The actions that recorded intents stand for: the inverse of `worker/orders.mjs`."""

from collections.abc import Iterable, Sequence

import jax
import numpy as np

from envs_bridged.openfront.simulation import Json, Simulation
from envs_native.openfront.actions import ActionSpace
from envs_native.openfront.scene import BUILDS, ORDER, ORDERS, Scene, SeatOrders
from envs_native.openfront.terrain import Terrain

PLAYED = {order.intent for order in ORDERS.values()}  # The others are chat or administration.
NAMING = ("targetID", "recipient", "requestor", "target")
STOPS = {"embargo": "lift_embargo", "embargo_all": "lift_all"}
DEFAULT_SHARES = {"attack": 1 / 5, "donate_troops": 1 / 3}  # The engine's, for a null amount.
WAIT = SeatOrders(order=0, player=0, x=0, y=0, unit=0, build=0, share=0.0)
_encode = jax.jit(ActionSpace.encode, static_argnums=0)


def moves(turns: Iterable[Sequence[Json]], client: str) -> list[Json]:
    """A player's intents, without chat. One that moves several ships is split up."""
    found = []
    for intent in (each for turn in turns for each in turn if each["clientID"] == client):
        if intent["type"] == "move_warship":
            found += [intent | {"unitIds": [ship]} for ship in intent["unitIds"]]
        elif intent["type"] in PLAYED:
            found.append(intent)
    return found


def kind_of(move: Json) -> str | None:
    """Its name in ORDERS, if it has one."""
    if move["type"] == "attack":
        return "expand" if move["targetID"] is None else "attack"
    if move["type"] in STOPS and move["action"] == "stop":
        return STOPS[move["type"]]
    for name, order in ORDERS.items():
        if order.intent == move["type"] and (not order.builds or move["unit"] in order.builds):
            return name
    return None


def stack_orders(orders: Sequence[SeatOrders]) -> SeatOrders:
    """Each seat's single order, as arrays."""
    *numbers, shares = zip(*orders, strict=True)
    return SeatOrders._make([*np.array(numbers, np.int32), np.array(shares, np.float32)])


class IntentReader:
    """Turns moves into actions, given `scene`, which must be the last that `game` has shown."""

    def __init__(self, game: Simulation, scene: Scene, rows: dict[str, int]) -> None:
        self._game, self._scene, self._rows = game, scene, rows

    def encode(
        self, moves: Sequence[Sequence[Json]], space: ActionSpace, terrain: Terrain
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each seat's first move with a legal action [S, heads], and the moves it covers [S]."""
        action = np.zeros((len(moves), len(space.heads)), np.int32)
        covered = np.zeros(len(moves), np.int32)
        for place in range(max(map(len, moves))):
            orders = [
                self._order(seat, own[place]) if place < len(own) and not covered[seat] else None
                for seat, own in enumerate(moves)
            ]
            if not any(orders):
                continue
            stacked = stack_orders([each or WAIT for each in orders])
            found, legal = jax.device_get(_encode(space, self._scene, terrain, stacked))
            for seat, each in enumerate(orders):
                if each and legal[seat]:
                    action[seat], covered[seat] = found[seat], 1
                    if each.order == ORDER["retreat"]:  # It ends every attack on that player.
                        ends = [move for move in moves[seat] if move["type"] == "cancel_attack"]
                        covered[seat] = sum(self._order(seat, move) == each for move in ends)
        return action, covered

    def _order(self, seat: int, move: Json) -> SeatOrders | None:
        """A single order, which may yet be forbidden. None if it names what the scene lacks."""
        if not (name := kind_of(move)):
            return None
        kind, scene = ORDERS[name], self._scene
        order = WAIT._replace(order=ORDER[name])
        if kind.site:
            height, width = self._game.shape
            tile = move["dst" if name == "boat" else "tile"]
            if not (0 <= tile < height * width and tile == int(tile)):
                return None
            order = order._replace(x=int(tile) % width, y=int(tile) // width)
        if kind.builds:
            order = order._replace(build=BUILDS.index(move["unit"]))
        if kind.share:
            stock = "gold" if name == "give_gold" else "troops"
            amount = move[stock]
            whole = max(float(getattr(scene, stock)[seat + 1]), 1)
            default = DEFAULT_SHARES.get(move["type"], 0)
            order = order._replace(share=default if amount is None else min(amount, whole) / whole)
        if name == "retreat":
            return self._search(seat, move, order, field="player", bits=scene.may[seat])
        if kind.unit:
            return self._search(seat, move, order, field="unit", bits=scene.unit_may[seat])
        if kind.player:
            row = self._rows.get(next(move[key] for key in NAMING if key in move))
            return order._replace(player=row) if row else None
        return order

    def _search(
        self, seat: int, move: Json, order: SeatOrders, field: str, bits: np.ndarray
    ) -> SeatOrders | None:
        """A scene has no ids of units or attacks, so see which order the worker gives that id."""
        for place in np.flatnonzero(bits >> order.order & 1).tolist():
            found = order._replace(**{field: place})
            x, y = self._scene.unit_place[seat, found.unit, :2]  # A ship may always stay there.
            orders = [WAIT] * len(self._scene.may)
            orders[seat] = found._replace(x=x, y=y)
            if _subject(move) in map(_subject, self._game.intents(stack_orders(orders))):
                return found
        return None


def _subject(intent: Json) -> object:
    return next(intent[key] for key in ("attackID", "unitId", "unitID", "unitIds") if key in intent)
