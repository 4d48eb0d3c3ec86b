"""Kaggle's formats: its game interface, episodes and matches with agent files."""

from .game import Game as Game
