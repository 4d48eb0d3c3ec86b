"""What `Env.tools` may give: a game's own file formats, viewer and servers.

Beside the protocols here, a game with servers adds `play_live`, for `rtsjax.play`. One with a
competition adds `play_agent_files`, for `rtsjax.arena.tournament`, `with_agent_files`, for
`rtsjax.training.roster`, and `SubmissionTools`. One whose goals also come in another program's
format adds `read_goals(path, data, spec)`, which gives them by name, or None for other JSON.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from .base.errors import UserError
from .env import Env, Shown, Tree

if TYPE_CHECKING:
    from .policy import Policy


class Tools(Protocol):
    """What only a game knows: its replay format. A module fits."""

    EVALUATION: Mapping[str, Any]  # Env settings that replace the shortcuts of training.
    SUFFIX: str  # How a replay's file name ends.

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
class ImitationTools(Protocol):
    """What `Tools` may add, for behaviour cloning from replays."""

    def demonstrate(self, env: Env, path: Path) -> Iterator[Shown]:
        """The steps of a replay, as `env` would show them. A `UserError` names a bad file."""


def tools_of(env: Env, wanted: str) -> Tools:
    if tools := env.tools():
        return tools
    raise UserError(f"{wanted} needs tools that {env.spec.game} does not have. {env.WITHOUT_TOOLS}")
