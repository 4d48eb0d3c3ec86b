"""Which paths hold a competition's agent, as opposed to a policy."""

from pathlib import Path


def is_agent_file(name: str) -> bool:
    path = Path(name).expanduser()
    return path.is_file() or (path / "main.py").is_file()
