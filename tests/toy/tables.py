"""Small games with other endings and other tables than the toy's."""

from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
from toy import Toy

from envs_bridged.openra.lobby import Lobby


@dataclass
class Stalemate(Toy):
    """Every game is drawn."""

    def step(self, state, action, keys, settings):
        after, view, outcome = super().step(state, action, keys, settings)
        return after, view, outcome._replace(place=jnp.ones_like(outcome.place))


@dataclass
class Solitaire(Toy):
    """The first seat alone. It wins with a hit in three turns of five."""

    spec = replace(Toy.spec, players=1, views=1, bots=(), player_counts=(1,))

    def step(self, state, action, keys, settings):
        both, settings = action.repeat(2, axis=1), settings._replace(bots=None)
        after, view, outcome = super().step(state, both, keys, settings)
        own = {key: getattr(outcome, key)[:, :1] for key in ("reward", "valid", "terminated")}
        place = jnp.int32(1) + (after.score[:, :1] < 3)
        return after, view, outcome._replace(place=place, **own)

    def _observe(self, state):
        return jax.tree.map(lambda leaf: leaf[:, :1], super()._observe(state))


@dataclass
class Guarded(Toy):
    """It has OpenRA's lobby keys, and no use for them."""

    lobby: Lobby = field(default_factory=Lobby)
