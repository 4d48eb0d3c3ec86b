"""A policy in play: it carries its memory from one decision to the next."""

import jax

from rtsjax.env import Observation, Tree

from .network import Network, PolicyOutput

_act = jax.jit(Network.act, static_argnums=0)


class Actor:
    """For one batch of games. A game's memory clears itself at `Observation.first`."""

    def __init__(
        self, network: Network, params: Tree, temperature: float, memory: Tree = None
    ) -> None:
        self.network = network
        self.params = params
        self.temperature = temperature
        self.memory = memory

    def act(self, view: Observation, keys: jax.Array) -> PolicyOutput:
        """Decide for every seat, with a key for each game."""
        output = self.peek(view, keys)
        self.memory = output.memory
        return output

    def peek(self, view: Observation, keys: jax.Array) -> PolicyOutput:
        """The same decision, with the memory left as it was."""
        if self.memory is None:  # An array from the start, so that one compilation serves.
            self.memory = self.network.blank_memory(view)
        return _act(self.network, self.params, view, keys, self.temperature, self.memory)
