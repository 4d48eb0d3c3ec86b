"""The host's side of a run: the loop, the RL and league trainers, and their config."""
