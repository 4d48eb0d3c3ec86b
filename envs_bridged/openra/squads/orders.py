"""What a policy may say: an `order`, an item for each production queue, and an attack's `wave`."""

from enum import IntEnum

import numpy as np

from envs_bridged.openra.catalogue import Catalogue


class Squad(IntEnum):
    none = 0  # Not a soldier of ours.
    guards = 1  # They wait at the base, and defend it. Each new soldier is one.
    army = 2
    raiders = 3
    scouts = 4
    retreating = 5  # They become guards once they are home.


class Order(IntEnum):
    wait = 0
    attack = 1
    raid = 2
    scout = 3
    retreat = 4


WAVES = (1500, 3000, 6000, 9000)  # In credits: what the guards may be told to gather for an attack.
# The squads that each order takes its soldiers from, and the one that they join.
TRANSFERS = {
    Order.attack: ((Squad.guards, Squad.retreating), Squad.army),
    Order.raid: ((Squad.guards,), Squad.raiders),
    Order.scout: ((Squad.guards,), Squad.scouts),
    Order.retreat: ((Squad.army, Squad.raiders), Squad.retreating),
}


def menus(catalogue: Catalogue) -> dict[str, np.ndarray]:
    """By the name of each queue's head, the kinds that are its options. The first, 0, is none."""
    table = catalogue.table
    usable = table["building"] | table["armed"] | table["harvests"]
    return {
        name.lower(): np.append(0, np.flatnonzero(usable & (table["queue"] == queue)))
        for queue, name in enumerate(catalogue.queues)
    }
