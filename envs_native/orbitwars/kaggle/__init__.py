"""Kaggle's formats: its game interface, episodes and matches with agent files."""

from .game import Game

__all__ = ["Game"]
