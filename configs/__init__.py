"""Hydra config groups, installed as `rtsjax.configs`."""
