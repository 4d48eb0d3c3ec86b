"""Rollout, returns, losses, optimisers and the one sharded update."""
