"""Config groups, installed as `rtsjax.configs`."""
