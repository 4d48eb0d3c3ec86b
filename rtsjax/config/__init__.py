"""From `key=value` arguments and config files to checked, typed configs and envs."""

# ruff: noqa: F401
from .arguments import argument, parse, take_group
from .envs import copy_of, env_class, env_preset, former_settings, make_env, name_of, settings_of
from .groups import compose, env_name, options, sources
from .scalars import refuse_url
from .schema import build
from .tree import flatten, merge, plain
