"""The keys of `rtsjax.compare`."""

from dataclasses import dataclass, field
from typing import Annotated

from rtsjax.base.errors import UserError
from rtsjax.base.fields import Positive, Range, Seed

NEEDS_GAMES = "is for the round robin, which games=0 skips. Leave out one of the two."


@dataclass
class Compare:
    out: str = "compare.html"  # The page. Only a page that this command wrote is overwritten.
    # Keys of metrics.jsonl to draw, by name or wildcard, as [win_rate/*,kl]. None is the usual set.
    metrics: list[str] | None = None
    # Games for each pair, rounded up to whole rotations of the seats, or in a game of one side for
    # each run. 0 skips the round robin.
    games: Annotated[int, Range(0, 100_000)] = 20
    # Built-in bots, policies or agent files that join the round robin. The first has an Elo of 0.
    agents: list[str] = field(default_factory=list)
    players: Positive | None = None  # Players per game. None is the fewest that make two sides.
    seed: Seed = 0  # Fixes the round robin's maps and all sampling.

    def __post_init__(self) -> None:
        if self.metrics == []:
            raise UserError("metrics must name at least one, as in metrics=[win_rate/*,kl].")
        if len(set(self.agents)) < len(self.agents):
            raise UserError("agents has a name twice. Give each once.")
        if not self.games and (self.agents or self.players):
            raise UserError(f"{'agents' if self.agents else 'players'}= {NEEDS_GAMES}")
