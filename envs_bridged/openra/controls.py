"""How a policy's action reaches the game: the choices that it is offered, and the macro mode."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .catalogue import Catalogue
from .game import OpenRAGame
from .layout import CELL, ITEM, ROWS, TARGET, RawObservation, Verb
from .tactics import TacticalSummary

ARMY_VERBS = (Verb.move, Verb.attack, Verb.attack_move, Verb.stop)
MACRO_VERBS = np.isin([*Verb], (Verb.noop, Verb.produce, Verb.cancel, *ARMY_VERBS))


@dataclass(frozen=True)
class Controls:
    """In macro mode, an action has no columns for the units."""

    catalogue: Catalogue
    cell: int
    macro: bool = False
    items: Sequence[int] | None = None  # The only kinds that may be produced.

    def offer(self, raw: RawObservation) -> RawObservation:
        """With the masks that the policy gets. The engine's own stay as they are."""
        if self.items is None and not self.macro:
            return raw
        order, item = raw.order.copy(), raw.item.copy()
        if self.items is not None:
            item[ROWS["item"]["produce"]] &= np.isin(np.arange(item.shape[1]), self.items)
            order[Verb.produce] = item[ROWS["item"]["produce"]].any()
        if self.macro:
            order &= MACRO_VERBS
            summary = TacticalSummary(self.catalogue, self.cell, raw)
            for verb in ARMY_VERBS:
                order[verb] &= (summary.army & summary.takers(verb)).any()
        return raw._replace(order=order, item=item)

    def play(self, game: OpenRAGame, seat: int, action: np.ndarray) -> None:
        if self.macro:
            summary = TacticalSummary(self.catalogue, self.cell, game.observations[seat])
            for automatic in (summary.deployment(), summary.placement()):
                if automatic is not None:
                    game.act(seat, automatic)
            action = np.insert(action, 1, summary.army)
        game.act(seat, action)

    def narrow(self, action: np.ndarray) -> np.ndarray:
        """From the game's form of an action to the policy's."""
        if not self.macro:
            return action
        automatic = action[0] in (Verb.deploy, Verb.place)
        return action[[0, ITEM, TARGET, CELL]] * (not automatic)


def random_action(raw: RawObservation, rng: np.random.Generator) -> np.ndarray:
    """Uniform in each head, among the options that it allows."""
    verb = Verb(rng.choice(np.flatnonzero(raw.order)))
    parts = {}
    for head in (head for head, rows in ROWS.items() if verb.name in rows):
        options = np.flatnonzero(raw.allowed(head, verb))
        if head == "units":
            while not (chosen := options[rng.random(len(options)) < 0.5]).size:
                pass
            parts[head] = chosen
        else:
            parts[head] = rng.choice(options) - (head == "target")
    return raw.action(verb, **parts)  # type: ignore[arg-type]
