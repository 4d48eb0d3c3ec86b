"""Any env behind the interfaces of Gymnasium and PettingZoo, one game at a time."""

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING

from rtsjax.base.errors import require

from . import forks  # noqa: F401

if TYPE_CHECKING:
    from rtsjax.env import Env
    from rtsjax.policy import Policy

    from .parallel import PettingZooAdapter
    from .single import GymnasiumAdapter

    Opponent = str | PathLike[str] | Policy

__all__ = ["gymnasium_env", "pettingzoo_env"]


def gymnasium_env(
    env: "Env | str",
    *,
    opponents: "Opponent | Sequence[Opponent] | None" = None,
    players: int | None = None,
    seat: int = 0,
    observation: str = "arrays",
    render_mode: str | None = None,
) -> "GymnasiumAdapter":
    """A `gymnasium.Env` that plays one seat.

    An opponent is a built-in bot's name, a policy or a policy's path. Give one for all the other
    seats, or a list with one for each. The defaults are the env's first bot and player count.
    `observation` is `arrays`, `readable`, `vector` or `image`.
    """
    require("gymnasium", "gymnasium")
    from .game import HostGame
    from .single import GymnasiumAdapter

    return GymnasiumAdapter(HostGame(env, players, observation), seat, opponents, render_mode)


def pettingzoo_env(
    env: "Env | str", *, players: int | None = None, observation: str = "arrays"
) -> "PettingZooAdapter":
    """A `pettingzoo.ParallelEnv` that plays every seat, as `player_0`, `player_1` and so on."""
    require("pettingzoo", "pettingzoo")
    from .game import HostGame
    from .parallel import PettingZooAdapter

    return PettingZooAdapter(HostGame(env, players, observation))
