"""Replays on the engine: played back, checked and decoded into demonstrations."""
