"""Orbit Wars' replay page."""

from collections.abc import Sequence
from functools import cache
from importlib import resources
from pathlib import Path

from tqdm import tqdm

from envs_native.orbitwars.kaggle.episodes import read_episode
from rtsjax.policy import Policy
from rtsjax.viewer import Story, replay_page

from . import opinions
from .story import tell


def view_replays(paths: Sequence[Path], policy: Policy | None = None) -> str:
    """A page that plays the records back. A policy adds its opinion of every position."""
    rater = cache(lambda rules: opinions.rater(policy, rules) if policy else None)

    def story(path: Path) -> Story:
        episode = read_episode(path)
        told = tell(episode)
        if rate := rater(episode.rules):
            opinions.add_to(told, episode, rate)
        return told

    drawing = (resources.files(__package__) / "viewer.js").read_text(encoding="utf-8")
    progress = tqdm(paths, unit="game", delay=2, leave=False, disable=None)
    return replay_page(drawing, map(story, progress), policy)
