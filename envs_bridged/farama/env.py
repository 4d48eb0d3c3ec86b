"""`env=gymnasium` and `env=pettingzoo`. Neither touches its library until its spec is needed."""

import logging
import math
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import jax
import numpy as np

from envs_bridged.callback import Arrays
from envs_bridged.engine import Field
from envs_bridged.env import EngineEnv
from rtsjax.base.errors import UserError
from rtsjax.base.fields import Count, Positive
from rtsjax.env import Head, Observation, Spec
from rtsjax.env.single_game import RANDOM

from . import makers, teams
from .engine import CUT_OFFS, FaramaEngine

if TYPE_CHECKING:
    from .layout import Layout

VERSION = 1
USUAL_MAX_STEPS = 1000


class Survey(NamedTuple):
    """What one copy of the library's env, made in this process, shows."""

    name: str
    maker: makers.Maker
    layout: "Layout"
    max_steps: float


@dataclass(eq=False)
class FaramaEnv(EngineEnv):
    """Each agent has a view of its own, whose one entity is the agent."""

    LIBRARY: ClassVar[str]
    WITHOUT_TOOLS = "Games from Gymnasium and PettingZoo have no replays."

    # The import path of the env's class, of a function that makes it, or of a module with one.
    factory: str | None = None
    # Keywords for whatever makes the env, as env.kwargs.KEY=VALUE.
    kwargs: dict[str, Any] = field(default_factory=dict)
    # Steps after which a game is truncated. None is the env's own time limit, or without one 1000.
    max_steps: Positive | None = None

    @classmethod
    def vet_stored(cls, settings: Mapping[str, Any]) -> None:
        """A stored policy chooses what is called, and with which keywords."""
        if (factory := settings.get("factory")) is not None:
            makers.vet_factory(cls.LIBRARY, str(factory))

    @cached_property
    def spec(self) -> Spec:  # type: ignore[override]
        layout = self._survey.layout
        features = layout.feature_names()
        players = len(layout.agents)
        return Spec(
            game=self._survey.name,
            version=VERSION,
            players=players,
            views=players,
            entity_features=features,
            seat_features=features,
            pair_features=(),
            heads=tuple(
                Head(name, "choice", tuple(map(str, options)))
                for name, options in layout.heads.items()
            ),
            rewards=("reward",),
            bots=self.bot_names(),
            player_counts=(players,),
            crop_features=tuple(f"channel {number}" for number in range(layout.image_shape[-1])),
            teams=self._sides,
            winners=any(self._sides),
        )

    def bot_names(self) -> tuple[str, ...]:
        return (RANDOM,)

    def engine(self) -> FaramaEngine:
        return self._engine(self._sides)

    def frame(self) -> dict[str, Field]:
        players = self.spec.players
        fields = super().frame() | {
            "waiting": Field((players,), bool),
            "elapsed": Field((players,), np.float32, default=1),
            CUT_OFFS: Field((), np.int32, default=0),
        }
        del fields["entities"]
        if self.spec.crop_features:
            fields["crop"] = Field((players, *self._survey.layout.image_shape), np.uint8)
        return fields

    def observe(self, frame: Arrays, first: jax.Array) -> Observation:
        return super().observe({**frame, "entities": frame["seats"]}, first)

    @abstractmethod
    def _maker(self) -> makers.Maker: ...

    @cached_property
    def _sides(self) -> tuple[int, ...]:
        """Each agent's team."""
        return (0,)

    @cached_property
    def _survey(self) -> Survey:
        maker = self._maker()
        with closing(maker.make()) as game:
            from .layout import Layout  # It needs the library, which is now known to be there.

            layout = Layout(game)
        usual = math.inf if game.has_time_limit else USUAL_MAX_STEPS
        return Survey(game.name, maker, layout, self.max_steps or usual)

    def _engine(self, sides: tuple[int, ...]) -> FaramaEngine:
        survey = self._survey
        return FaramaEngine(survey.maker, survey.layout, teams=sides, max_steps=survey.max_steps)


@dataclass(eq=False)
class GymnasiumEnv(FaramaEnv):
    LIBRARY = "gymnasium"

    # The env's id, such as CartPole-v1, in place of `factory`. MODULE:NAME imports MODULE first.
    id: str | None = None

    @classmethod
    def vet_stored(cls, settings: Mapping[str, Any]) -> None:
        super().vet_stored(settings)
        makers.vet_id(str(settings.get("id") or ""))

    def _maker(self) -> makers.Maker:
        if self.id and self.factory:
            raise UserError("env.id and env.factory both name an env. Set one of them to null.")
        if self.factory:
            return makers.Factory(self.LIBRARY, self.factory, self.kwargs)
        if not self.id:
            raise UserError(
                "env=gymnasium needs env.id, such as env.id=CartPole-v1, or env.factory."
            )
        return makers.Registered(self.id, self.kwargs)


@dataclass(eq=False)
class PettingZooEnv(FaramaEnv):
    LIBRARY = "pettingzoo"

    # The team of each of `possible_agents`, as [0,0,1,1]. None infers it from names and rewards.
    teams: list[Count] | None = None

    def settle(self, earlier: Mapping[str, Any]) -> dict[str, Any]:
        """Say which teams a run assumes, unless it is a duel whose rewards add up to zero."""
        if not self.factory or self.teams is not None or len(self._sides) == 1:
            return {}
        rewards = self._probed
        if not (self._sides == (0, 1) and rewards.any() and np.allclose(rewards.sum(axis=1), 0)):
            logging.getLogger("rtsjax").warning(
                "Assuming env.teams=[%s] for %s, from their names and their rewards in random "
                "games. Set that key if it is wrong.",
                ",".join(map(str, self._sides)),
                ", ".join(map(str, self._survey.layout.agents)),
            )
        return {}

    def _maker(self) -> makers.Maker:
        if not self.factory:
            example = "env.factory=pettingzoo.classic.tictactoe_v3"
            raise UserError(f"env=pettingzoo needs env.factory, such as {example}.")
        return makers.Factory(self.LIBRARY, self.factory, self.kwargs)

    @cached_property
    def _sides(self) -> tuple[int, ...]:
        layout = self._survey.layout
        seats = len(layout.agents)
        if self.teams is not None:
            if len(self.teams) != seats:
                agents = ", ".join(map(str, layout.agents))
                raise UserError(f"env.teams needs {seats} numbers, one for each of {agents}.")
            return teams.numbered(self.teams)
        return teams.infer(layout.agents, self._probed) if seats > 1 else (0,)

    @cached_property
    def _probed(self) -> np.ndarray:
        layout = self._survey.layout
        engine = self._engine(tuple(range(len(layout.agents))))
        engine.start()
        with closing(engine):
            return teams.probe(engine, seats=len(layout.agents), heads=len(layout.heads))
