"""The agents that a run's config names: its teacher, and those that it plays."""

from pathlib import Path

from rtsjax.arena.agents import AgentKind, resolve
from rtsjax.env import Env
from rtsjax.policy import Policy, load
from rtsjax.store.run import has_checkpoint

from . import warm_start
from .config import PolicyRun


class Roster:
    """Each agent has a role, such as `teacher` or `seed_0`.

    A policy is copied into the run folder under that name, and a resume reads the copy. An agent
    file becomes a bot of that name, in the env that `seating` gives.
    """

    def __init__(self, config: PolicyRun) -> None:
        self._folder = Path(config.run_dir).expanduser() / warm_start.POLICIES
        self._resumes = warm_start.resumes(config)
        self.policies: dict[str, Policy] = {}  # By role.
        self._files: dict[str, Path] = {}

    def policy(self, role: str, path: str, env: Env) -> Policy:
        return self._keep(role, load(self._folder / role if self._resumes else path), env)

    def agent(self, role: str, name: str, env: Env, key: str) -> Policy | str:
        """A policy, or the name of a bot. `key` is where the user gave `name`."""
        if self._resumes and has_checkpoint(self._folder / role):
            return self.policy(role, name, env)
        kinds = (AgentKind.BOT, AgentKind.FILE) if self._resumes else (*AgentKind,)
        agent = resolve(name, env, key, kinds)
        if isinstance(agent, Path):
            self._files[role] = agent
            return role
        return self._keep(role, agent, env) if isinstance(agent, Policy) else agent

    def seating(self, env: Env, agents: list[Policy | str | None], games: int) -> Env:
        """`env`, with any files among `agents` as further bots, for so many games at a time."""
        files = {role: path for role, path in self._files.items() if role in agents}
        return env.tools().with_agent_files(env, files, games) if files else env

    def _keep(self, role: str, policy: Policy, env: Env) -> Policy:
        self.policies[role] = policy.for_env(env)
        if not self._resumes:
            print(f"The {role} is {policy.origin}.")
        return self.policies[role]
