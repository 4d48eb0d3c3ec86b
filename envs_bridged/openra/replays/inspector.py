"""What a policy makes of each step of a replay, from both seats."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from envs_bridged.engine import Record
from envs_bridged.openra.engine import AFTER_A_STEP
from envs_bridged.openra.layout import (
    CELL,
    ITEM,
    ROWS,
    TARGET,
    Entity,
    RawObservation,
    Result,
    Scalar,
    Verb,
)
from envs_bridged.openra.orarep import Recording
from envs_bridged.openra.squads.orders import Order, menus
from envs_bridged.openra.tactics import PLACE, TacticalSummary
from rtsjax.base.errors import UserError
from rtsjax.env import Observation, unwrapped
from rtsjax.nets import categorical
from rtsjax.nets.actor import Actor
from rtsjax.policy import Policy

from . import words
from .reel import Place

if TYPE_CHECKING:
    from envs_bridged.openra.config import OpenRAConfig

MAX_ORDERS = 4  # That an opinion lists.
LISTED = 0.001  # The least odds of such an order.
LIKELY = 0.05  # The least at which its item, target or place is worked out.
MAX_PICKS = 3  # Of those, for one order.
RIVAL_PICK = 0.15  # The least odds of a pick but the likeliest.
COLUMNS = {"item": ITEM, "target": TARGET, "cell": CELL}  # In the order in which they are picked.

Odds = dict[Verb, float]


class Choice(NamedTuple):
    text: str
    odds: float  # Of its order.
    pick: float | None = None  # Of its item, target or place, given the order.
    place: Place | None = None
    side: int | None = None  # Of the block of cells at that place. A target has none.
    again: bool = False  # It has the order of the one before, with a less likely pick.


class Opinion(NamedTuple):
    value: float
    win: float
    odds: Odds  # Of each order that it may give, at the policy's temperature.
    choices: list[Choice]  # The likeliest first. Empty unless they were asked for.


def env_for(policy: Policy, recording: Recording) -> "OpenRAConfig":
    """The env of two seats in which the policy would have played that game."""
    path, game = recording.path, f"openra/{recording.mod}"
    if policy.spec.game != game:
        own = f"{policy.name} is a policy for {policy.spec.game}"
        raise UserError(f"{own}, and {path} is a game of {game}.")
    if (count := len(recording.outcomes)) != 2:
        raise UserError(f"agent= needs a game of two players, and {path} has {count}.")
    env: Any
    env, wrappers = unwrapped(policy.make_env())
    if wrappers:
        raise UserError(
            f"{policy.name} plays through the wrapper {type(wrappers[0]).__name__}, which a "
            "replay's page cannot do. Leave out agent=."
        )
    if env.catalogue.map(recording.map.name) not in map(env.catalogue.map, env.maps):
        env = replace(env, maps=[recording.map.name])  # Its grid then has that map's size.
    return env.seating(2)


class PolicyInspector:
    """`titles` has each kind's, by its name."""

    def __init__(self, policy: Policy, env: "OpenRAConfig", titles: Mapping[str, str]) -> None:
        self.policy = policy
        self.env = env
        self.titles = [titles.get(name, "something") for name in env.catalogue.names]
        self._keys = jax.random.split(jax.random.key(0), 1)

    def opinions(
        self, steps: Iterable[Record], detailed: Container[tuple[int, int]]
    ) -> dict[tuple[int, int], Opinion]:
        """By tick and seat, while that seat plays. Those in `detailed` get their choices."""
        observe = jax.jit(self.env.observe)
        actor = replace(self.policy.actor(), temperature=0.0)
        found = {}
        for number, frame in enumerate(steps):
            batch = {k: np.asarray(x)[None] for k, x in frame.items() if k not in AFTER_A_STEP}
            view = observe(batch, np.array([number == 0]))
            before = replace(actor)  # With the memory that this step begins with.
            output = actor.act(view, self._keys)
            odds, value, win = jax.device_get(_read(output, self.policy.temperature))
            for seat, scalars in enumerate(frame["scalars"]):
                if scalars[Scalar.result] != Result.open:
                    continue
                key = int(scalars[Scalar.tick]), seat
                if self.env.squads:  # The drill gives the game's orders, so they have no odds.
                    own, choices = {}, self._squad_choices(odds, seat)
                else:
                    raw = RawObservation(*(frame[name][seat] for name in RawObservation._fields))
                    own = {v: float(odds["order"][seat, v]) for v in Verb if raw.order[v]}
                    choices = self._choices(before, view, seat, raw, own)
                listed = [*choices] if key in detailed else []
                found[key] = Opinion(float(value[seat]), float(win[seat]), own, listed)
        return found

    def _squad_choices(self, odds: Mapping[str, np.ndarray], seat: int) -> Iterator[Choice]:
        """The likely orders, and then each queue's likely items."""
        orders = odds["order"][seat]
        for order in sorted(Order, key=lambda order: -orders[order]):
            if orders[order] >= LIKELY:
                yield Choice(order.name.title(), float(orders[order]))
        for head, menu in menus(self.env.catalogue).items():
            for kind, chance in zip(menu[1:], odds[head][seat, 1:], strict=True):
                if chance >= RIVAL_PICK:
                    text = words.order(Verb.produce, (), self.titles[kind], None)
                    yield Choice(text, float(chance))

    def _choices(
        self, actor: Actor, view: Observation, seat: int, raw: RawObservation, odds: Odds
    ) -> Iterator[Choice]:
        for verb in sorted(odds, key=lambda verb: -odds[verb])[:MAX_ORDERS]:
            if odds[verb] >= LIKELY and verb != Verb.noop:
                for rank, (action, pick) in enumerate(self._actions(actor, view, seat, verb)):
                    choice = self._describe(raw, action)
                    yield choice._replace(odds=odds[verb], pick=pick, again=rank > 0)
            elif odds[verb] >= LISTED:
                yield Choice(words.name_of(verb), odds[verb])

    def _actions(
        self, actor: Actor, view: Observation, seat: int, verb: Verb
    ) -> Iterator[tuple[np.ndarray, float | None]]:
        """The likeliest with that order, which differ in their last pick, and that pick's odds."""
        only: Any = np.zeros(view.masks["order"].shape, bool)
        only[..., verb, :] = True
        output = actor.peek(view._replace(masks=view.masks | {"order": only}), self._keys)
        action = np.array(output.action)[0, seat, 0]
        heads = [head for head in COLUMNS if verb.name in ROWS[head]]
        if not heads:
            yield action, None
            return
        odds = np.asarray(_read(output, self.policy.temperature)[0][heads[-1]])[seat]
        for rank, option in enumerate(np.argsort(-odds, kind="stable")[:MAX_PICKS]):
            if rank == 0 or odds[option] >= RIVAL_PICK:
                action[COLUMNS[heads[-1]]] = option
                yield action.copy(), float(odds[option])

    def _describe(self, raw: RawObservation, action: np.ndarray) -> Choice:
        verb = Verb(action[0])
        summary = TacticalSummary(self.env.catalogue, self.env.cell, raw)
        kinds = raw.entities[:, Entity.kind].astype(int)
        units, kind, place, side = [], None, None, None
        if verb.name in ROWS["units"]:
            chosen = summary.army & summary.takers(verb) if self.env.macro else action[1:ITEM] > 0
            units = [self.titles[each] for each in kinds[chosen]]
        if verb.name in ROWS["item"]:
            kind = self.titles[action[ITEM]]
        if verb.name in ROWS["target"]:
            kind = self.titles[kinds[action[TARGET] - 1]]
            place = _rounded(raw.entities[action[TARGET] - 1, PLACE])
        if verb.name in ROWS["cell"]:
            place = _rounded(summary.blocks[action[CELL]])
            side = self.env.cell
        return Choice(words.order(verb, units, kind, place), odds=0, place=place, side=side)


@partial(jax.jit, static_argnames="temperature")
def _read(output: Any, temperature: float) -> tuple[dict[str, jax.Array], jax.Array, jax.Array]:
    """Of a batch of one game, by seat: each head's odds, the value and the win estimate."""
    odds = {
        head: categorical.chances(log_probs, temperature)[0, ..., 0]
        for head, log_probs in output.log_probs.items()
        if head != "units"
    }
    return odds, output.value[0], jax.nn.sigmoid(output.win_logit[0])


def _rounded(place: np.ndarray) -> Place:
    return round(float(place[0]), 1), round(float(place[1]), 1)
