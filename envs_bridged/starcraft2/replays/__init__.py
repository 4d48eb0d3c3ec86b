"""Replays: read without the game, played back in it, and decoded into demonstrations."""
