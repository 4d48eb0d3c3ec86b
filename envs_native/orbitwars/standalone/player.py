"""The agent inside a submission."""

import json
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .observation import ParsedObservation, field, parse

LOW_OVERAGE = 10.0  # Seconds. With less than this left, the fallback plays, without search.
TURN_SHARE = 0.6  # A search is planned to take at most so much of a turn's time.
PLAYER_COUNTS = (2, 4)


class Runtime(NamedTuple):
    """The functions of `rtsjax.portable`. They are passed in, as a submission has its own copy."""

    load_program: Callable
    load_weights: Callable
    adapted: Callable


class NumpyPolicy:
    """A traced `inference.decide` with its weights, and its memory for each seat that it plays."""

    def __init__(self, runtime: Runtime, folder: Path, name: str) -> None:
        self._program = runtime.load_program(folder / f"{name}.program.npz")
        self._weights = merged_weights(runtime, folder, name)
        plays = json.loads((folder / "manifest.json").read_bytes())["plays"]
        self._temperatures = {
            players: plays.get(f"{name}.adapter_{players}", plays[name])["temperature"]
            for players in PLAYER_COUNTS
        }
        self._players: dict[int, int] = {}  # How many each seat's game began with.
        self.memories: dict[int, np.ndarray] = {}

    def __call__(
        self, parsed: ParsedObservation, temperature: float | None = None, depth: int = 0
    ) -> list[np.ndarray]:
        """The fields of `inference.TurnOutput`, by default at the policy's own temperature."""
        earlier = self._players.get(parsed.player, 0) if parsed.step else 0
        players = self._players[parsed.player] = max(earlier, int(parsed.players))
        temperature = self._temperatures[players] if temperature is None else temperature
        *_, memory_shape, noise_shape, _, _ = (each.shape for each in self._program.inputs)
        memory = self.memories.get(parsed.player, np.zeros(memory_shape))
        noise = noise_for(parsed, noise_shape)
        weights = self._weights[players]
        settings = np.array(temperature), np.array(depth)
        output = self._program([*weights, *parsed, memory, noise, *settings])
        self.memories[parsed.player] = output[-1]
        return output


def noise_for(parsed: ParsedObservation, shape: tuple[int, ...]) -> np.ndarray:
    """The same observation always draws the same noise."""
    seed = zlib.crc32(parsed.ships.tobytes() + parsed.radius.tobytes())
    return np.random.default_rng([seed, parsed.step, parsed.player]).random(shape, "f")


def merged_weights(runtime: Runtime, folder: Path, name: str) -> dict[int, list[np.ndarray]]:
    """The weights for each number of players. What no such adapter changes is held once."""

    def adapter(games: object) -> dict[str, np.ndarray]:
        file = folder / f"{name}.adapter_{games}.npz"
        return dict(runtime.load_weights(file)) if file.exists() else {}

    common = adapter("all")
    adapters = {players: adapter(players) for players in PLAYER_COUNTS}
    weights: dict[int, list[np.ndarray]] = {players: [] for players in PLAYER_COUNTS}
    for key, tensor in runtime.load_weights(folder / f"{name}.weights.npz"):
        shared = runtime.adapted(key, tensor, common)
        for players, own in adapters.items():
            weights[players].append(runtime.adapted(key, shared, own))
    return weights


class SearchClock:
    """Keeps a search as deep as the machine has time for, by what the last turns took."""

    def __init__(self, deepest: int, actions: int) -> None:
        self._deepest = deepest
        self._actions = actions
        self._turn_cost = 0.0  # Seconds for each turn of depth, once a turn has been timed.

    def depth(self, turn_seconds: float) -> int:
        if not self._turn_cost:
            return 0
        return int(min(self._deepest, TURN_SHARE * turn_seconds / self._turn_cost))

    def record(self, depth: int, seconds: float) -> None:
        """One slow turn is heeded at once, and forgotten slowly."""
        cost = seconds / depth if depth else seconds * self._actions
        self._turn_cost = max(0.95 * self._turn_cost, cost)


class SubmissionPlayer:
    """After each turn, `targets` maps the id of each planet that launched to its target's."""

    def __init__(self, runtime: Runtime, folder: Path) -> None:
        # Once it has freed a block this large, glibc keeps a turn's temporaries for the next turn.
        # Otherwise it gives them back, and faulting them in again takes longer than the sums do.
        np.empty(2**24, np.uint8)
        manifest = json.loads((folder / "manifest.json").read_bytes())
        # The main policy. The benchmarks find it by this name in the archives of every release.
        self.brain = self.fallback = NumpyPolicy(runtime, folder, "policy")
        if "fallback" in manifest:
            self.fallback = NumpyPolicy(runtime, folder, "fallback")
        self.clock = SearchClock(manifest["search"]["depth"], manifest["search"]["actions"])
        self.targets: dict[int, int] = {}

    def act(self, observation: Any, configuration: Any = None) -> list[list[Any]]:
        began = time.monotonic()
        parsed = parse(observation, configuration)
        if parsed.step == 0:  # A network forgets in this turn, which the fallback may not play.
            self.fallback.memories.pop(parsed.player, None)
        hurried = field(observation, "remainingOverageTime", LOW_OVERAGE) < LOW_OVERAGE
        policy = self.fallback if hurried else self.brain
        depth = 0 if hurried else self.clock.depth(field(configuration, "actTimeout", 1))
        angle, ships, target, _, _, searched, _ = policy(parsed, depth=depth)
        if searched == depth:  # A search that was skipped says nothing of what one costs.
            self.clock.record(depth, time.monotonic() - began)
        ids = parsed.ids.tolist()
        sources = np.flatnonzero((parsed.owner == parsed.player) & (ships > 0))
        self.targets = {ids[body]: ids[target[body]] for body in sources if target[body] >= 0}
        return [[ids[body], float(angle[body]), int(ships[body])] for body in sources]
