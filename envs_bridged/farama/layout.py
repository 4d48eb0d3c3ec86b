"""The features and heads that all of a game's agents share. Smaller spaces are padded."""

import numpy as np

from rtsjax.base.errors import UserError

from .actions import Actions
from .games import Game
from .observations import Observations

STATUS = ("playing", "to move", "has left")  # An agent that has yet to join has none of them.
PATCH = 8  # The sides of `Observation.crop` are multiples of this.


class Layout:
    """An agent's features are its observation's, its status, and a one-hot of which agent it is."""

    def __init__(self, game: Game) -> None:
        self.agents = game.agents
        try:
            spaces = [game.spaces(agent) for agent in game.agents]
            self.actions = [Actions(space) for _, space in spaces]
            self.observations = [Observations(space) for space, _ in spaces]
        except UserError as error:
            raise UserError(f"Cannot play {game.name}. {error}") from None
        observed = max(each.size for each in self.observations)
        self.status = slice(observed, observed + len(STATUS))
        self.heads = self._heads()
        images = [each.image.shape for each in self.observations if each.image]
        rows, columns, channels = np.max([(0, 0, 0), *images], axis=0).tolist()
        self.image_shape = rows + -rows % PATCH, columns + -columns % PATCH, channels

    def feature_names(self) -> tuple[str, ...]:
        names = self.observations[0].names()
        if any(each.names() != names for each in self.observations[1:]):
            names = [f"obs {index}" for index in range(self.status.start)]
        return (*names, *STATUS, *(f"is {agent}" for agent in self.agents))

    def blank_features(self) -> np.ndarray:
        """float32 [agents, features], before anybody has joined."""
        identity = np.eye(len(self.agents), dtype=np.float32)
        return np.pad(identity, ((0, 0), (self.status.stop, 0)))

    def _heads(self) -> dict[str, range]:
        """Each head's options, by its name. Head k makes the kth choice of every agent."""
        choices = self.actions[0].choices
        heads = dict(choices)
        if len(heads) == len(choices) and all(each.choices == choices for each in self.actions):
            return heads
        sizes: dict[str, int] = {}
        for each in self.actions:
            for number, choice in enumerate(each.choices):
                name = f"action_{number}"
                sizes[name] = max(sizes.get(name, 0), len(choice.values))
        return {name: range(size) for name, size in sizes.items()}
