"""The orders that recorded intents stand for: the inverse of `worker/orders.mjs`."""

from collections.abc import Iterable, Sequence

import numpy as np

from envs_bridged.openfront.simulation import Json, Simulation
from envs_native.openfront.scene import BUILDS, ORDER, ORDERS, Orders, Scene

PLAYED = {order.intent for order in ORDERS.values()}  # The others are chat or administration.
NAMING = ("targetID", "recipient", "requestor", "target")
STOPS = {"embargo": "lift_embargo", "embargo_all": "lift_all"}
DEFAULT_SHARES = {"attack": 1 / 5, "donate_troops": 1 / 3}  # The engine's, for a null amount.
WAIT = Orders(*[0] * 6, 0.0)  # type: ignore[call-arg]


def moves(turns: Iterable[Sequence[Json]], client: str) -> list[Json]:
    """A player's intents, without chat. One that moves several ships is split up."""
    sent = [each for turn in turns for each in turn if each["clientID"] == client]
    return [
        move
        for each in sent
        if each["type"] in PLAYED
        for move in (
            [each | {"unitIds": [ship]} for ship in each["unitIds"]]
            if each["type"] == "move_warship"
            else [each]
        )
    ]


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


def together(orders: Sequence[Orders]) -> Orders:
    """Each seat's single order, as arrays."""
    *numbers, shares = zip(*orders, strict=True)
    return Orders(*np.array(numbers, np.int32), np.array(shares, np.float32))  # type: ignore[call-arg]


class Interpreter:
    """Reads moves in the light of `scene`, which must be the last that `game` has shown."""

    def __init__(self, game: Simulation, scene: Scene, rows: dict[str, int]) -> None:
        self._game, self._scene, self._rows = game, scene, rows

    def order(self, seat: int, move: Json) -> Orders | None:
        """A single order, which may yet be forbidden. None if it names what the scene lacks."""
        if not (name := kind_of(move)):
            return None
        kind, scene, told = ORDERS[name], self._scene, WAIT._replace(order=ORDER[name])
        if kind.site:
            (height, width), tile = self._game.shape, move["dst" if name == "boat" else "tile"]
            if not (0 <= tile < height * width and tile == int(tile)):
                return None
            told = told._replace(x=int(tile) % width, y=int(tile) // width)
        if kind.builds:
            told = told._replace(build=BUILDS.index(move["unit"]))
        if kind.share:
            stock = "gold" if name == "give_gold" else "troops"
            amount, whole = move[stock], max(float(getattr(scene, stock)[seat + 1]), 1)
            default = DEFAULT_SHARES.get(move["type"], 0)
            told = told._replace(share=default if amount is None else min(amount, whole) / whole)
        if name == "retreat":
            return self._search(seat, move, told, "player", scene.may[seat])
        if kind.unit:
            return self._search(seat, move, told, "unit", scene.unit_may[seat])
        if kind.player:
            row = self._rows.get(next(move[key] for key in NAMING if key in move))
            return told._replace(player=row) if row else None
        return told

    def _search(
        self, seat: int, move: Json, told: Orders, field: str, bits: np.ndarray
    ) -> Orders | None:
        """A scene has no ids of units or attacks, so see which order the worker gives that id."""
        for place in np.flatnonzero(bits >> told.order & 1).tolist():
            found = told._replace(**{field: place})
            x, y = self._scene.unit_place[seat, found.unit, :2]  # A ship may always stay there.
            if _subject(move) in map(_subject, self._sent(seat, found._replace(x=x, y=y))):
                return found
        return None

    def _sent(self, seat: int, told: Orders) -> list[Json]:
        seats = range(len(self._scene.may))
        return self._game.intents(together([told if each == seat else WAIT for each in seats]))


def _subject(intent: Json) -> object:
    return next(intent[key] for key in ("attackID", "unitId", "unitID", "unitIds") if key in intent)
