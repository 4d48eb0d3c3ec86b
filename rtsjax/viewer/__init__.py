"""The replay page that all games share."""

from .page import replay_page
from .story import Event, Player, Story

__all__ = ["Event", "Player", "Story", "replay_page"]
