"""OpenRA behind the env contract: its spec, frames and observations."""

from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from envs_bridged.callback import Arrays
from envs_bridged.engine import MASK, STATS, Field
from rtsjax.base.errors import UserError
from rtsjax.env import Head, Observation, Settings, Spec
from rtsjax.runtime import devices

from . import features, rewards
from .config import OpenRAConfig
from .engine import COUNTS
from .layout import ROWS, Plane, RawObservation, Verb, empty_observation
from .lobby import Lobby
from .squads import features as squad_features
from .squads.orders import WAVES, Order, Squad, menus

VERSION = 1
# Logits that keep an untrained policy from undoing its own base.
PRIOR = {"noop": 1.0, "produce": 1.5, "place": 3.0, "cancel": -3.0, "sell": -6.0}


class OpenRA(OpenRAConfig):
    @cached_property
    def spec(self) -> Spec:  # type: ignore[override]
        engine = self.engine()
        return Spec(
            game=f"openra/{self.catalogue.mod}",
            version=VERSION,
            players=engine.seats,
            views=engine.seats,
            rewards=rewards.NAMES,
            bots=tuple(engine.bots),
            player_counts=(engine.seats,),
            secret_features=features.SECRETS,
            builds=self.catalogue.names[1:],
            **(self._squads_spec() if self.squads else self._units_spec()),
        )

    def _units_spec(self) -> dict[str, Any]:
        names = features.feature_names(self.catalogue, self.engine().sizes((1, 1)))
        verbs = tuple(Verb._member_names_)

        def following(name: str, kind: Any, options: tuple[str, ...] = ()) -> Head:
            rows = tuple(ROWS[name].get(verb, -1) for verb in verbs)
            return Head(name, kind, options, follows="order", rows=rows)

        heads = (
            Head("order", "choice", verbs, prior=tuple(PRIOR.get(verb, 0.0) for verb in verbs)),
            *([] if self.macro else [following("units", "subset")]),
            following("item", "choice", self.catalogue.names),
            following("target", "pointer"),
            following("cell", "cell"),
        )
        return {
            "entity_features": names["entities"],
            "seat_features": names["seat"],
            "pair_features": names["pairs"],
            "grid_features": (*Plane._member_names_, *names["landmarks"]),
            "heads": heads,
        }

    def _squads_spec(self) -> dict[str, Any]:
        orders = tuple(Order._member_names_)
        heads = [Head("order", "choice", orders)]
        for name, menu in menus(self.catalogue).items():
            heads.append(Head(name, "choice", tuple(self.catalogue.names[kind] for kind in menu)))
        rows = tuple(0 if order == Order.attack else -1 for order in Order)
        heads.append(Head("wave", "choice", tuple(map(str, WAVES)), follows="order", rows=rows))
        raw = empty_observation(self.engine().sizes((1, 1)))
        return {
            "entity_features": ("player",),
            "seat_features": squad_features.names(self.catalogue, raw),
            "pair_features": (),
            "heads": tuple(heads),
        }

    def opening(self, settings: Settings, seed: jax.Array) -> dict[str, jax.Array]:
        if self.lobby.used and len(seed) * devices.place()[1] > 1:
            raise UserError("A lobby holds one game at a time. Set algo.games=1.")
        if self.lobby != Lobby() and not self.lobby.used:
            raise UserError("The keys env.lobby.* need env.lobby.host, .port or .serve=true.")
        levels = settings.levels
        drawn = settings.level < 0
        index = jnp.where(drawn, seed % len(levels.seed), settings.level)
        start = {name: jnp.asarray(x)[index] for name, x in levels._asdict().items()}
        start["grid"] = jnp.tile(jnp.array(levels.grid.shape[1:], jnp.int32), (len(seed), 1))
        return start | {"seed": jnp.where(drawn, seed, start["seed"])}

    def frame(self, grid: tuple[int, ...] = ()) -> dict[str, Field]:
        seats = self.spec.players
        raw = empty_observation(self.engine().sizes(grid or self.grid_shape()))
        elapsed = Field((seats,), np.float32, default=0)
        columns = sum(self.entities if head.kind == "subset" else 1 for head in self.spec.heads)
        return {
            **(self._squad_fields() | {"elapsed": elapsed} if self.squads else {}),
            **{name: Field((seats, *x.shape), x.dtype) for name, x in raw._asdict().items()},
            **{STATS + name: Field((seats,), np.int32) for name in (*COUNTS, "entities_dropped")},
            **self.outcome_fields(places=2),
            "built": Field((seats,), np.int32),
            "meant": Field((seats, 1, columns), np.int32, default=0),
        }

    def _squad_fields(self) -> dict[str, Field]:
        seats = self.spec.players
        return {
            "squads": Field((seats, self.entities), np.int8, 0, len(Squad) - 1),
            "enemy_army": Field((seats,), np.float32),
            "wave": Field((seats,), np.int32),
            **{MASK + h.name: Field((seats, len(h.options)), bool) for h in self.spec.heads},
        }

    def fields(self, settings: Settings) -> dict[str, Field]:
        return self.frame(settings.levels.grid.shape[1:])

    def observe(self, frame: Arrays, first: jax.Array) -> Observation:
        if self.squads:
            seen = {name: frame[name] for name in (*RawObservation._fields, *self._squad_fields())}
            summed = partial(squad_features.observe, self.catalogue, self.cell)
            return jax.vmap(jax.vmap(summed, (0, None)))(seen, first)
        one = partial(features.observe, self.catalogue, self.cell, self.spec.heads)
        observations = RawObservation(*(frame[name] for name in RawObservation._fields))
        return jax.vmap(jax.vmap(one, (0, None)))(observations, first)

    def tools(self) -> Any:
        from . import tools  # Late, because they import the policy and its libraries.

        return tools
