"""Let an agent play one live game, on a server that you name or that it hosts.

    rtsjax play env=openfront_engine agent=runs/openfront server=ws://127.0.0.1:3001
    rtsjax play env=openra agent=scripted env.lobby.serve=true

The env's settings are those of the policy, unless env.KEY=VALUE says otherwise. A game refuses
the keys that it has no use for. See docs/live.md.
"""

from typing import Any

from . import cli
from .arena.config import Play
from .base.errors import UserError
from .config import build, env_name, make_env, parse, take_group


def _play(arguments: list[str]) -> None:
    from .arena.agents import AgentKind, resolve  # Late, since --help should not wait for JAX.
    from .config import env_settings
    from .runtime import setup

    values = parse(arguments)
    env_name(values)
    overrides = take_group(values, "env")
    config = build(Play, values)
    setup.start_jax_sparingly()
    env = make_env(config.env, overrides)
    if not hasattr(tools := env.tools(), "play_live"):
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


main = cli.Command(_play, __doc__, Play)

if __name__ == "__main__":
    raise SystemExit(main())
