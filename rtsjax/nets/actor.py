"""A policy in play: it carries its memory (the recurrent state) from one step to the next."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax

from rtsjax.env import Observation, Tree

from .network import Network, PolicyOutput

_act = jax.jit(Network.act, static_argnums=0)
Forward = Callable[[Observation, Any, Any, Tree], Any]  # (view, randomness, temperature, memory)


@dataclass(eq=False)
class Actor:
    """For one batch of games. A game's memory clears itself at `Observation.first`."""

    network: Network
    params: Tree
    temperature: Any
    memory: Tree = None
    forward: Forward | None = None  # Stands in for the network's pass, as an export does.

    def act(self, view: Observation, keys: Any) -> PolicyOutput:
        """Choose an action for every seat, with a key for each game."""
        output = self.peek(view, keys)
        self.memory = output.memory
        return output

    def peek(self, view: Observation, keys: Any) -> PolicyOutput:
        """What `act` would give, with the memory left as it was."""
        if self.memory is None:  # An array from the start, so that one compilation serves.
            self.memory = self.network.blank_memory(view)
        forward = self.forward or partial(_act, self.network, self.params)
        return forward(view, keys, self.temperature, self.memory)
