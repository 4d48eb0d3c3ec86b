"""How a replay ended. The engine knows of defeats, but not of `env.minutes` or `env.wealth`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from rtsjax.viewer.story import Result

# In the lobby of a game that an env saved: the assets with which each player wins, or 0.
WEALTH = "rtsjax-wealth"

ENGINE_RESULTS: dict[str, Result | None] = {"Won": "won", "Lost": "lost", "Undefined": None}


class Ending(NamedTuple):
    results: list[Result | None]  # Of each player.
    words: str = ""  # As `Story.ending`.


def lobby_option(goals: Sequence[int]) -> dict[str, str]:
    return {WEALTH: ",".join(map(str, goals))}


def of_match(match: Any) -> Ending:
    """Of the bridge's `Match`, once its replay is over."""
    option = match.Option(WEALTH)
    return judge(
        states=[str(seat.Player.WinState) for seat in match.Seats],
        assets=[seat.Assets for seat in match.Seats],
        goals=option and [*map(int, option.split(","))],
    )


def judge(states: Sequence[str], assets: Sequence[int], goals: Sequence[int] | None) -> Ending:
    """`states` are the engine's. Without `goals`, it is not known why an open game stopped."""
    rich = [0 < goal <= own for goal, own in zip(goals or (), assets, strict=False)]
    if goals and any(rich):
        wealth = f"{max(goals):,} credits of assets"
        if sum(rich) > 1:
            return Ending(["drew"] * len(rich), f"as both reached {wealth}")
        return Ending(["won" if own else "lost" for own in rich], f"by reaching {wealth}")
    results = [ENGINE_RESULTS[state] for state in states]
    if None not in results or "won" in results:
        return Ending(results)
    if goals:
        return Ending([own or "drew" for own in results], "when time ran out")
    return Ending(results, "with nobody defeated: a draw, unless env.wealth decided it")
