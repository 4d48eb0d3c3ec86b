"""The `orbitwars` env: the simulator, and the tools that the commands use.

simulator.py    config keys, actions, rewards and resets
features.py     what the network sees, with foresight.py and influence.py
extras.py       lets a subclass add to that, and to the rewards
rules.py        one turn, over flight.py (geometry) and maps.py
bots.py         the built-in players; they and the features use aim.py and lookahead.py
tools.py        replays and matches (kaggle/, agent_files/), viewer/ and submission/
"""

from dataclasses import dataclass
from typing import Any

from .extras import Position as Position
from .extras import Routes as Routes
from .simulator import OrbitWarsSimulator


@dataclass(eq=False)
class OrbitWars(OrbitWarsSimulator):
    """Kaggle's Orbit Wars, for 2 or 4 players."""

    def tools(self) -> Any:
        from . import tools  # Late, because flax and orbax are slow to import.

        return tools
