"""What a game is to the framework: a batch (`contract`), or one game at a time (`single_game`)."""

# ruff: noqa: F401
from .contract import (
    LOCAL_KEYS,
    Env,
    Head,
    Observation,
    Occupancy,
    Outcome,
    Settings,
    Shown,
    Spec,
    Tree,
    action_shape,
    cluster_address,
    join_action,
    named_leaves,
    observation_shapes,
    of_the_game,
    off_cluster,
    slot_players,
    split_action,
    stack_levels,
    to_players,
    to_slots,
    training_settings,
)
from .single_game import BatchedGame, SingleGame, Turn, View, as_env
from .wrapper import EnvWrapper, unwrapped
