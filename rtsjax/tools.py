"""What `Env.tools` may give: a game's own file formats, viewer and servers."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from .env import Env, Shown, Tree
from .errors import UserError

if TYPE_CHECKING:
    from .arena.agreement import Trial
    from .arena.match import Agent, Fixture, Result
    from .play import Play
    from .policy import Policy


class Tools(Protocol):
    """What only a game knows: its replay format. A module fits."""

    EVALUATION: Mapping[str, Any]  # Env settings that replace the shortcuts of training.
    SUFFIX: str  # Of a replay's file name.

    def save_replay(
        self, env: Env, path: Path, seed: int, names: Sequence[str], moves: Tree
    ) -> None:
        """Write a game, given each seat's name and `Env.moves` of each step."""

    def recognises(self, path: Path) -> bool:
        """Whether a file is meant as one of this game's replays, sound or not. Needs no engine."""

    def verify_replay(self, path: Path) -> str:
        """Play a replay again and sum it up, or raise a `UserError` at the first difference."""


@runtime_checkable
class ViewTools(Protocol):
    """What `Tools` may add, for `rtsjax.replay view`."""

    def view_replays(self, paths: Sequence[Path], policy: "Policy | None" = None) -> str:
        """One HTML page."""


@runtime_checkable
class KaggleTools(Protocol):
    """And for a competition, whose agents are files."""

    def play_outside(
        self,
        env: Env,
        agents: Sequence["Agent | Path"],
        fixtures: Sequence["Fixture"],
        *,
        names: Sequence[str],
        replays: Sequence[Path] | None,
        turn_seconds: float,
        overage_seconds: float,
    ) -> Iterator[tuple[int, "Result"]]:
        """Play games in which some agents are files, and give each by its number as it ends."""

    def write_submission(
        self,
        path: Path,
        policy: "Policy",
        *,
        adapters: Mapping[int, "Policy"],
        fallback: "Policy | None",
        quantize: str | None,
    ) -> dict[int, "Trial"]:
        """Write an entry for the game's competition, and try it out. Keys are player counts."""


@runtime_checkable
class FilmTools(Protocol):
    """And for videos."""

    def film_replays(
        self, paths: Sequence[Path], policy: "Policy | None", out: Path, comment: str
    ) -> None:
        """Write one WebM file, with `comment` among the tags at its start."""


@runtime_checkable
class ImitationTools(Protocol):
    """And for cloning from replays."""

    def demonstrate(self, env: Env, path: Path) -> Iterator[Shown]:
        """The steps of a replay, as `env` would show them. A `UserError` names a bad file."""


@runtime_checkable
class LiveTools(Protocol):
    """And for `rtsjax.play`."""

    def play_live(self, env: Env, agent: "Policy | str", config: "Play") -> None:
        """Play one game on a server, and print how it goes. A string names a built-in bot."""


def tools_of(env: Env, wanted: str) -> Tools:
    if not (tools := env.tools()):
        raise UserError(
            f"{wanted} needs tools that {env.spec.game} does not have. {env.WITHOUT_TOOLS}"
        )
    return tools


def kaggle_tools(env: Env, wanted: str) -> KaggleTools:
    if not isinstance(tools := env.tools(), KaggleTools):
        raise UserError(f"{wanted} is for a Kaggle competition, and {env.spec.game} has none.")
    return tools
