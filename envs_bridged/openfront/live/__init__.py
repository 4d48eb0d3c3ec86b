"""A policy in a game on a server."""
