"""What `rtsjax.play` does: one agent in one live game."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from rtsjax.base.errors import UserError
from rtsjax.config import env_settings, make_env
from rtsjax.env import Env
from rtsjax.runtime import setup

from .agents import AgentKind, resolve
from .config import Play

if TYPE_CHECKING:
    from rtsjax.policy import Policy


@runtime_checkable
class LiveTools(Protocol):
    """What a game's `Tools` add for `rtsjax.play`."""

    def play_live(self, env: Env, agent: "Policy | str", config: Play) -> None:
        """Play one game on a server, and print how it goes. A string names a built-in bot."""


def play(config: Play, overrides: Mapping[str, Any]) -> None:
    """`overrides` are the keys of the env."""
    setup.start_jax_sparingly()
    env = make_env(config.env, overrides)
    if not isinstance(tools := env.tools(), LiveTools):
        raise UserError(f"env={config.env} has no live play. docs/live.md names those that do.")
    if not config.agent:
        raise UserError("Name the policy that is to play, as in agent=runs/a.")
    if not (config.server or any(key.partition(".")[0] == "lobby" for key in overrides)):
        hosting = ", or host with env.lobby.serve=true" * hasattr(env, "lobby")
        raise UserError(f"Name a server with server=ADDRESS{hosting}. See docs/live.md.")

    agent: Any = resolve(config.agent, env, "agent", accepts=(AgentKind.POLICY, AgentKind.BOT))
    if not isinstance(agent, str):
        agent = agent.at(config.temperature)
        env = agent.make_env(config.env, overrides)
        changes = env_settings.describe(env_settings.changes(config.env, env))
        print(f"{agent.name} plays as {agent}.", *changes, sep="\n")
    tools.play_live(env, agent, config)
