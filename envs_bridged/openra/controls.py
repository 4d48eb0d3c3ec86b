"""How a policy's action reaches the game: the choices that it is offered, and the macro mode."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from . import layout
from .catalogue import Catalogue
from .game import Game
from .layout import CELL, ITEM, ROWS, TARGET, Sight, Verb
from .survey import Survey

ARMY_VERBS = (Verb.move, Verb.attack, Verb.attack_move, Verb.stop)
MACRO_VERBS = np.isin([*Verb], (Verb.noop, Verb.produce, Verb.cancel, *ARMY_VERBS))


@dataclass(frozen=True)
class Controls:
    """In macro mode, an action has no columns for the units."""

    catalogue: Catalogue
    cell: int
    macro: bool = False
    items: Sequence[int] | None = None  # The only kinds that may be produced.

    def survey(self, sight: Sight) -> Survey:
        return Survey(self.catalogue, self.cell, sight)

    def offer(self, sight: Sight) -> Sight:
        """The sight with the masks that the policy gets. The engine's own stay as they are."""
        if self.items is None and not self.macro:
            return sight
        order, item = sight.order.copy(), sight.item.copy()
        if self.items is not None:
            item[ROWS["item"]["produce"]] &= np.isin(np.arange(item.shape[1]), self.items)
            order[Verb.produce] = item[ROWS["item"]["produce"]].any()
        if self.macro:
            order &= MACRO_VERBS
            survey = self.survey(sight)
            for verb in ARMY_VERBS:
                order[verb] &= (survey.army & survey.takers(verb)).any()
        return sight._replace(order=order, item=item)

    def play(self, game: Game, seat: int, action: np.ndarray) -> None:
        if self.macro:
            survey = self.survey(game.sights[seat])
            for chore in (survey.deployment(), survey.placement()):
                if chore is not None:
                    game.act(seat, chore)
            action = np.insert(action, 1, survey.army)
        game.act(seat, action)

    def narrow(self, action: np.ndarray) -> np.ndarray:
        """From the game's form of an action to the policy's."""
        if not self.macro:
            return action
        automatic = action[0] in (Verb.deploy, Verb.place)
        return action[[0, ITEM, TARGET, CELL]] * (not automatic)


def random_action(sight: Sight, rng: np.random.Generator) -> np.ndarray:
    """Uniform in each head, among the options that it allows."""
    verb = Verb(rng.choice(np.flatnonzero(sight.order)))
    parts = {}
    for head in (head for head, rows in ROWS.items() if verb.name in rows):
        options = np.flatnonzero(layout.allowed(sight, head, verb))
        if head == "units":
            while not (chosen := options[rng.random(len(options)) < 0.5]).size:
                pass
            parts[head] = chosen
        else:
            parts[head] = rng.choice(options) - (head == "target")
    return layout.action(sight, verb, **parts)  # type: ignore[arg-type]
