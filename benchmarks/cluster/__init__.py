"""Engines on a Ray cluster of two nodes, which can reach nothing outside this machine."""
