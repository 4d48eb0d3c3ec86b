"""What an agent's name stands for, wherever a user gives one."""

from collections.abc import Collection, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from rtsjax.base.errors import UserError, check_choice
from rtsjax.env import Env
from rtsjax.store.catalog import PRETRAINED

from .agent_files import is_agent_file

if TYPE_CHECKING:
    from rtsjax.policy import Policy


class AgentKind(StrEnum):
    BOT = "a built-in bot"
    POLICY = "a policy"
    FILE = "an agent file"


def identify(
    name: str, env: Env, key: str, accepts: Collection[AgentKind] = (*AgentKind,)
) -> AgentKind:
    """Check a name without loading anything. `key` is where the user gave it."""
    if set(accepts) == {AgentKind.BOT}:
        check_choice(key, name, env.bot_names())
    exists = bool(name) and Path(name).expanduser().exists()
    if name in env.bot_names() and (AgentKind.BOT in accepts or not exists):
        kind = AgentKind.BOT
    elif is_agent_file(name):
        kind = AgentKind.FILE
    elif exists or name.startswith(PRETRAINED):
        kind = AgentKind.POLICY
    else:
        bots = ", ".join(env.bot_names())
        raise UserError(f"{key}: {name!r} is neither a file, a folder nor a built-in bot ({bots}).")
    if kind not in accepts:
        raise UserError(f"{key}: {name} is {kind}. Name {' or '.join(accepts)}.")
    if kind is AgentKind.FILE and not hasattr(env.tools(), "play_agent_files"):
        game = env.spec.game
        raise UserError(f"The agent file {name} is for a Kaggle competition, and {game} has none.")
    return kind


def resolve(
    name: str, env: Env, key: str, accepts: Collection[AgentKind] = (*AgentKind,)
) -> "Policy | Path | str":
    """A loaded policy, the path of an agent file, or a bot's name."""
    kind = identify(name, env, key, accepts)
    if kind is AgentKind.POLICY:
        from rtsjax.policy import load  # Late, so that a wrong name does not wait for flax.

        return load(name)
    return name if kind is AgentKind.BOT else Path(name).expanduser()


def told_apart(names: Sequence[str]) -> list[str]:
    """Namesakes get their places in the list, from 0."""
    return [f"{name} #{n}" if names.count(name) > 1 else name for n, name in enumerate(names)]
