"""What a user's own package might hold: games, layers, loss terms and a wrapper."""

from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from rtsjax.env import EnvWrapper, Head, SingleGame, Turn, View


@dataclass
class Guess(SingleGame):
    """Each of three turns shows a digit, and naming it pays 1. All three right is a win."""

    turns: int = 3
    actions = ("0", "1", "2")

    def init(self, key):
        return {"digit": jax.random.randint(key, (), 0, 3), "turn": 0, "score": 0.0}

    def step(self, state, action, key):
        right = action == state["digit"]
        after = self.init(key) | {"turn": state["turn"] + 1, "score": state["score"] + right}
        return after, Turn(right, after["turn"] == self.turns, won=after["score"] == self.turns)

    def observe(self, state, player):
        return {"digit": jax.nn.one_hot(state["digit"], 3)}

    def bots(self):
        return {"perfect": lambda state, player, key: state["digit"]}


class WiderGuess(Guess):
    """A new feature stands before the old ones, and is never 0."""

    def observe(self, state, player):
        return {"turn": 1.0 + state["turn"]} | super().observe(state, player)


@dataclass
class Walk(SingleGame):
    """No winner: it pays 0.5 and then a toll of 0.25 in each of four steps, and is cut off."""

    actions = ("on",)

    def init(self, key):
        return 0

    def step(self, state, action, key):
        return state + 1, Turn({"pay": 0.5, "toll": -0.25}, False, truncated=state == 3)

    def observe(self, state, player):
        return jnp.array([state])


@dataclass
class Tug(SingleGame):
    """Seats 0 and 2 against 1 and 3, for two turns. Each picks a rope, whose number is its pull.

    Rope 3 is out of sight, and a player may rest.
    """

    players = 4
    teams = (0, 1, 0, 1)
    actions = (Head("mood", "choice", ("rest", "pull")), Head("rope", "pointer", follows="mood"))

    def init(self, key):
        return {"turn": 0, "lead": 0}

    def step(self, state, action, key):
        side = jnp.array([1, -1, 1, -1])
        gain = (side * action["rope"]).sum()
        state = {"turn": state["turn"] + 1, "lead": state["lead"] + gain}
        return state, Turn(side * gain, state["turn"] == 2, won=side * state["lead"] > 0)

    def observe(self, state, player):
        ropes = jnp.arange(4)
        return View({"turn": state["turn"]}, entities={"pull": ropes}, present=ropes < 3)

    def bots(self):
        def pulls(rope):
            return lambda state, player, key: {"mood": 1, "rope": rope}

        return {"weak": pulls(0), "strong": pulls(2)}


class Scaled(EnvWrapper):
    def __init__(self, env, factor=0.5):
        super().__init__(env)
        self.factor = factor

    def step(self, state, action, keys, settings):
        state, view, outcome = super().step(state, action, keys, settings)
        return state, view, outcome._replace(reward=outcome.reward * self.factor)


class Linear(nn.Module):
    width: int
    dropout: float = 0

    @nn.compact
    def __call__(self, view):
        seats = nn.Dropout(self.dropout, deterministic=False)(nn.Dense(self.width)(view.seats))
        return nn.Dense(self.width)(view.entities), seats


class Convolved(nn.Module):
    width: int
    taps: int = 3

    @nn.compact
    def __call__(self, view):
        assert view.secrets is None
        orthogonal = nn.initializers.orthogonal()
        entities = nn.Conv(self.width, (self.taps,), name="convolution")(view.entities)
        entities = nn.Dense(self.width, kernel_init=orthogonal, name="square")(nn.relu(entities))
        return entities, nn.Dense(self.width, name="seats")(view.seats) + entities[:, :1]


class Narrow(nn.Module):
    @nn.compact
    def __call__(self, view):
        return nn.Dense(3)(view.entities), nn.Dense(3)(view.seats)


class Stateful(Convolved):
    @nn.compact
    def __call__(self, view):
        entities, seats = super().__call__(view)
        return nn.BatchNorm(use_running_average=True)(entities), seats


def next_digit(step):
    """This one's answer is in the observation, and the next one's is not."""
    logits = nn.Dense(3)(step.seats)
    now, then = step.observation.seats, step.next_observation.seats
    right = logits.argmax(axis=-1) == now.argmax(axis=-1)
    same = (now == then).all(axis=-1)
    return optax.softmax_cross_entropy(logits, now), {"right": right, "same": same, "two": 2.0}


def reward(step):
    return 0.0, {"mean": step.mean(step.reward.sum(axis=-1))}


def by_entity(step):
    return step.entities.sum()[None]
