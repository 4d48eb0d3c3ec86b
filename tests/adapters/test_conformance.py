import itertools
from collections import namedtuple
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback
from toy import Toy

import rtsjax
from rtsjax.base.errors import EngineError
from rtsjax.env import Head

TARGET, STYLE = Toy.spec.heads


def toy(spec=None, view=None, outcome=None, state=None):
    """The toy with some fields replaced. Each function gives the new fields of its record."""

    class Broken(Toy):
        def _observe(self, state):
            seen = super()._observe(state)
            return seen._replace(**view(seen)) if view else seen

        def step(self, *arguments):
            after, seen, result = super().step(*arguments)
            after = after._replace(**state(after)) if state else after
            return after, seen, result._replace(**outcome(result)) if outcome else result

    Broken.spec = replace(Toy.spec, **spec or {})
    return Broken()


def mask(*rows):
    return jnp.broadcast_to(jnp.array(rows, bool)[:, None], (3, 2, len(rows), 1))


class RaggedLevels(Toy):
    def level(self, seed):
        return np.zeros(seed, np.int32)


class RandomLevels(Toy):
    def level(self, seed):
        return np.random.default_rng().random(4)


class Untraceable(Toy):
    def reset(self, keys, settings):
        return super().reset(keys, settings) if settings.players[0] else None


class NeedsBots(Toy):
    def step(self, state, action, keys, settings):
        return super().step(state, action * (settings.bots < 0)[..., None, None], keys, settings)


class NoOutcome(Toy):
    def step(self, *arguments):
        return super().step(*arguments)[:2]


class SharedClock(Toy):
    def reset(self, keys, settings):
        state, view = super().reset(keys, settings)
        return state._replace(clock=jnp.int32(0)), view


class WeakTurn(Toy):
    def reset(self, keys, settings):
        state, view = super().reset(keys, settings)
        return state._replace(turn=jnp.full(len(keys), 0)), view

    def step(self, state, *arguments):
        return super().step(state._replace(turn=state.turn.astype(jnp.int32)), *arguments)


class OtherState(Toy):
    def step(self, *arguments):
        state, view, outcome = super().step(*arguments)
        return namedtuple("Other", state._fields)(*state), view, outcome


class Restless(Toy):
    """Its rewards depend on how often it has been called."""

    calls = itertools.count()

    def step(self, *arguments):
        state, view, outcome = super().step(*arguments)
        noise = io_callback(lambda: np.float32(next(self.calls)), jnp.float32(0), ordered=True)
        return state, view, outcome._replace(reward=outcome.reward + noise)


class NoBots(Toy):
    def step(self, state, action, keys, settings):
        return super().step(state, action, keys, settings._replace(bots=None))


class HeadStart(Toy):
    def step(self, state, action, keys, settings):
        after, _, outcome = super().step(state, action, keys, settings)
        after = after._replace(score=after.score + ~outcome.valid * action[:, :, 0, 0])
        return after, self._observe(after), outcome


class Crashing(Toy):
    """Loses each game on the second step of a run, and shows rubbish."""

    def step(self, state, action, keys, settings):
        after, view, outcome = super().step(state, action, keys, settings)
        lost = state.clock == 1
        view = view._replace(owner=jnp.where(lost[:, None, None], 99, view.owner))
        outcome = outcome._replace(
            valid=outcome.valid & ~lost[:, None], done=outcome.done | lost, truncated=lost
        )
        return after._replace(turn=jnp.where(lost, self.turns, after.turn)), view, outcome


BREACHES = {
    "views must divide": toy(spec={"views": 3}),
    "player_counts must be from 1": toy(spec={"player_counts": (2, 3)}),
    "distinct names": toy(spec={"heads": (TARGET, TARGET)}),
    "head style must be a pointer, a choice": toy(
        spec={"heads": (TARGET, Head("style", "choice"))}
    ),
    "head style must follow an earlier": toy(spec={"heads": (STYLE, TARGET)}),
    "more hints": toy(spec={"heads": (replace(TARGET, hints=(1.0, 1.0)),)}),
    "level must keep its type": RaggedLevels(),
    "same level for the same seed": RandomLevels(),
    "reset() fails under jit with TracerBoolConversionError": Untraceable(),
    "step() fails under jit with TypeError": NeedsBots(),
    "step() must return 3 values": NoOutcome(),
    "state.clock must lead with the axis of games": SharedClock(),
    "is weak int32[3] from reset and int32[3] from step": WeakTurn(),
    "state.score must keep its type": toy(state=lambda s: {"score": s.score / 1}),
    "same pytree structure": OtherState(),
    "stats must be a dict": toy(outcome=lambda o: {"stats": None}),
    "acts must have 3 axes": toy(view=lambda v: {"acts": v.acts[..., 0]}),
    "no more slots than entities": toy(view=lambda v: {"acts": v.acts.repeat(5, -1)}),
    "entities must be float32[3, 2, 4, 2], not float32[3, 2, 4, 1]": toy(
        spec={"entity_features": ("own", "size")}
    ),
    "owner must be int32[3, 2, 4], not int8": toy(view=lambda v: {"owner": jnp.int8(v.owner)}),
    "names of heads": toy(view=lambda v: {"masks": {"aim": mask(1, 1)}}),
    "masks.target must be bool[3, 2, 4, 1]": toy(view=lambda v: {"masks": {"target": mask(1, 1)}}),
    "reward must be float32[3, 2, 2]": toy(spec={"rewards": ("hit", "miss")}),
    "stats.over must be int32[3], not bool": toy(outcome=lambda o: {"stats": {"over": o.done}}),
    "stats.place must be int32[3, 2], not int32[3, 1]": toy(
        outcome=lambda o: {"stats": {"place": o.place[:, :1]}}
    ),
    "seats must be finite (game 0, reset)": toy(view=lambda v: {"seats": 1 / v.seats}),
    "reward must be finite (game 0, step 3)": Toy(poison_after=2),
    "owner must be from -1 to 0": toy(view=lambda v: {"owner": v.owner + 1}),
    "candidates must be from 0 to 3": toy(view=lambda v: {"candidates": v.candidates + 1}),
    "must be distinct": toy(view=lambda v: {"candidates": v.candidates // 2}),
    "must be present": toy(view=lambda v: {"present": v.owner < 0}),
    "an owner who is seated": toy(view=lambda v: {"owner": 0 * v.owner - 1}),
    "a legal target": toy(view=lambda v: {"masks": {"target": mask(0, 0, 0, 0)}}),
    "a legal style": toy(view=lambda v: {"masks": {"style": mask(0, 0)}}),
    "`first` must be true": toy(view=lambda v: {"first": v.first & False}),
    "`first` must be false": toy(view=lambda v: {"first": v.first | True}),
    "must seat settings.players": toy(spec={"player_counts": (2, 1)}),
    "the lowest seats": toy(
        spec={"player_counts": (1,)}, view=lambda v: {"seated": v.seated.at[:, 0].set(False)}
    ),
    "not be valid for anyone (game 0, step 6)": toy(outcome=lambda o: {"valid": o.valid | True}),
    "valid for nobody must be truncated": toy(outcome=lambda o: {"done": o.done | ~o.valid[:, 0]}),
    "`valid` must be the players": toy(outcome=lambda o: {"valid": o.valid.at[:, 1].set(False)}),
    "who is valid may be terminated": toy(
        outcome=lambda o: {"terminated": o.terminated | ~o.valid}
    ),
    "a truncated game must be `done`": toy(outcome=lambda o: {"truncated": ~o.done}),
    "terminated for all": toy(outcome=lambda o: {"terminated": o.terminated & False}),
    "no player left": toy(outcome=lambda o: {"done": o.done & False}),
    "`seated` must be": toy(outcome=lambda o: {"terminated": o.terminated.at[:, 0].set(True)}),
    "place must be 1 or more": toy(outcome=lambda o: {"place": o.place - 1}),
    "did not end in 20 steps": Toy(turns=21),
    "the same keys and actions must give the same outcome.reward": Restless(),
    "a bot's seat must ignore the action": NoBots(),
    "the step after `done` must ignore the action": HeadStart(),
}


@pytest.mark.parametrize("rule", BREACHES)
def test_a_breach_is_named(rule):
    refusal = pytest.raises(rtsjax.UserError, match="breaks the env contract")
    with jax.disable_jit(), refusal as caught:  # Quicker than compiling each toy.
        rtsjax.check_env(BREACHES[rule], max_steps=20)
    assert rule in str(caught.value)


def test_the_toy_passes(monkeypatch):
    monkeypatch.setenv("RTSJAX_CONFIGS", str(Path(__file__).parents[1] / "toy"))
    rtsjax.check_env("toy", max_steps=5)
    rtsjax.check_env(toy(spec={"bots": ()}), games=1)


def test_a_head_that_cannot_be_reached_needs_no_legal_option():
    rtsjax.check_env(
        toy(view=lambda v: {"masks": {"target": mask(1, 0, 0, 0), "style": mask(0, 0)}})
    )


def test_only_legal_actions_are_played():
    class Strict(Toy):
        def _observe(self, state):
            masks = {"target": mask(0, 1, 0, 1), "style": mask(0, 1)}
            return super()._observe(state)._replace(masks=masks)

        def step(self, state, action, keys, settings):
            jax.debug.callback(
                lambda a: played.update(map(tuple, a.reshape(-1, 2).tolist())), action
            )
            return super().step(state, action, keys, settings)

    played = set()
    rtsjax.check_env(Strict())
    assert played == {(4, 1), (3, 1)}  # The first and third candidates are entities 3 and 2.


def test_a_fault_is_no_breach_until_the_engine_gives_up(monkeypatch):
    env = Crashing()
    rtsjax.check_env(env)
    checks = itertools.count()

    def check():
        if next(checks) == 2:  # Before the first use, after the reset, after the fault.
            raise EngineError("It keeps crashing.")

    monkeypatch.setattr(env, "check", check)
    with pytest.raises(EngineError, match="keeps crashing"):
        rtsjax.check_env(env)


def test_bad_arguments_are_refused():
    with pytest.raises(rtsjax.UserError, match="games must be at least 1"):
        rtsjax.check_env(Toy(), games=0)
    with pytest.raises(rtsjax.UserError, match="or an env's name"):
        rtsjax.check_env(Toy)
