"""Pretraining the encoder of a game's map."""
