"""One seat's squads through one game, and the way between its actions and the game's."""

from collections.abc import Sequence

import numpy as np

from envs_bridged.openra.catalogue import Catalogue
from envs_bridged.openra.layout import CELL, ITEM, Entity, Line, RawObservation, Scalar, Verb
from envs_bridged.openra.tactics import BASE_RADIUS, distance

from .drill import POST, Drill
from .orders import TRANSFERS, WAVES, Order, Squad, menus

NEARLY_DONE = 60  # The percentage at which a queue gets its next unit.
PATIENCE = 200  # Rounds after which a wave leaves, even if it is still too small.
FADING = 0.99  # Of the memory of the enemy's army, in a round.


class Commander:
    """Unless it is `in_charge`, someone else orders the soldiers, and it only watches."""

    def __init__(self, catalogue: Catalogue, cell: int, in_charge: bool) -> None:
        self.catalogue = catalogue
        self.cell = cell
        self.in_charge = in_charge
        self.menus = menus(catalogue)
        self.roster: dict[float, int] = {}  # Each soldier's squad, by its id.
        self.enemy_army = 0.0  # The most credits of soldiers that were lately in sight at once.
        self.builds: list[int] = []  # Each building, and the first unit of each kind.
        self.wave = 0  # The worth at which the guards will attack, or 0 if they have no such order.
        self._waited = 0
        self._wishes: list[int] = []

    def observe(self, raw: RawObservation) -> None:
        drill = self.drill = Drill(self.catalogue, self.cell, raw)
        self.squads = self._from_roster() if self.in_charge else self._by_place()
        soldiers = drill.enemies & drill.has("armed") & drill.has("mobile")
        self.enemy_army = max(FADING * self.enemy_army, drill.has("cost")[soldiers].sum())
        kind = int(raw.scalars[Scalar.built])
        if kind and (self.catalogue.table["building"][kind] or kind not in self.builds):
            self.builds.append(kind)

    def masks(self) -> dict[str, np.ndarray]:
        order = np.ones(len(Order), bool)
        for each, (sources, _) in TRANSFERS.items():
            order[each] = np.isin(self.squads, sources).any()
        order[Order.scout] &= Squad.scouts not in self.squads
        offered = self.drill.raw.allowed("item", Verb.produce) & ~self.catalogue.table["building"]
        offered |= self.buildable()
        offered[0] = True
        items = {head: offered[menu] for head, menu in self.menus.items()}
        # A wave that is gathering keeps its size.
        waves = np.array([self.wave in (0, each) for each in WAVES])
        return {"order": order, **items, "wave": waves}

    def buildable(self) -> np.ndarray:
        """bool [kinds]: the buildings that could be started at once."""
        raw, table = self.drill.raw, self.catalogue.table
        free = raw.queues[table["queue"], Line.length] == 0
        return raw.allowed("item", Verb.produce) & table["building"] & free

    def take(self, action: np.ndarray) -> None:
        """A step's action. Whatever the masks forbid in it is left out."""
        order, *options, wave = allowed(action, self.masks())
        if order == Order.attack:
            self.wave = self.wave or WAVES[wave]
        elif order:
            self._transfer(Order(order))
        kinds = [menu[option] for menu, option in zip(self.menus.values(), options, strict=True)]
        self._wishes = [kind for kind in kinds if kind]

    def carry_out(self) -> list[np.ndarray]:
        """The game's actions for a round. A building is bought once, and a unit again and again."""
        raw, table = self.drill.raw, self.catalogue.table
        if self.wave:
            self._muster()
        ids = raw.entities[:, Entity.id]
        self.roster = dict(zip(ids.tolist(), self.squads.tolist(), strict=True))
        due = [kind for kind in self._wishes if _has_room(raw.queues[table["queue"][kind]])]
        self._wishes = [kind for kind in self._wishes if not table["building"][kind]]
        purchases = [raw.action(Verb.produce, item=kind) for kind in due]
        return purchases + self.drill.actions(self.squads)

    def translate(self, given: np.ndarray) -> np.ndarray:
        """The nearest action to one of the game's. Most are all 0, as they are the drill's job."""
        bought = given[ITEM] * (given[0] == Verb.produce)
        options = [(menu == bought).argmax() for menu in self.menus.values()]
        order = self._order_of(given)
        worth = self.drill.has("cost")[(given[1:ITEM] > 0) & (self.squads == Squad.guards)].sum()
        wave = abs(np.array(WAVES) - worth).argmin() if order == Order.attack else 0
        return np.array([order, *options, wave])

    def _muster(self) -> None:
        self._waited += 1
        gathered = np.isin(self.squads, TRANSFERS[Order.attack][0])
        if self.drill.has("cost")[gathered].sum() >= self.wave or self._waited > PATIENCE:
            self._transfer(Order.attack)
            self.wave = 0
            self._waited = 0

    def _from_roster(self) -> np.ndarray:
        drill = self.drill
        ids = drill.raw.entities[:, Entity.id].tolist()
        squads = np.array([self.roster.get(each, Squad.none) for each in ids], np.int8)
        home = distance(drill.places, drill.home) < 2 * POST
        squads[(squads == Squad.none) | (home & (squads == Squad.retreating))] = Squad.guards
        return squads * drill.army

    def _by_place(self) -> np.ndarray:
        drill = self.drill
        at_home = distance(drill.places, drill.home) < BASE_RADIUS
        staying = distance(drill.goals, drill.home) < BASE_RADIUS
        return np.where(at_home & staying, Squad.guards, Squad.army) * drill.army

    def _transfer(self, order: Order) -> None:
        sources, squad = TRANSFERS[order]
        taken = np.flatnonzero(np.isin(self.squads, sources))
        if order == Order.scout:  # The cheapest goes alone.
            taken = taken[self.drill.has("cost")[taken].argmin()]
        self.squads[taken] = squad

    def _order_of(self, given: np.ndarray) -> Order:
        if given[0] not in (Verb.move, Verb.attack_move):
            return Order.wait
        drill = self.drill
        sent = self.squads[given[1:ITEM] > 0]
        if distance(drill.blocks[given[CELL]], drill.home) < BASE_RADIUS:
            return Order.retreat if given[0] == Verb.move and Squad.army in sent else Order.wait
        if Squad.guards not in sent:
            return Order.wait
        return Order.scout if given[0] == Verb.move and len(sent) == 1 else Order.attack


def allowed(action: Sequence[int] | np.ndarray, masks: dict[str, np.ndarray]) -> np.ndarray:
    """With 0 for each option that its head's mask forbids."""
    pairs = zip(action, masks.values(), strict=True)
    return np.array([option * (option in np.flatnonzero(mask)) for option, mask in pairs])


def _has_room(line: np.ndarray) -> bool:
    return line[Line.length] <= (line[Line.percent] >= NEARLY_DONE)
