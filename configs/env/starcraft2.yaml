# @package _global_
defaults:
  - /model/distar_small@model
  - _self_

env:
  _target_: envs_bridged.starcraft2.env.StarCraft2  # Its fields are the keys.
algo:
  games: 4  # Each is one process of the game, or two in self-play.
  rollout: 64
  sequence: 16
  minibatches: 4
  gamma: 0.999  # For a second of game time.
  gae_lambda: 0.95
  entropy: {start: 1e-4, end: 1e-4}
  learning_rate: {start: 1e-4}
imitate:  # DI-star's supervised settings, with a larger batch.
  algo:
    games: 8
    rollout: 32
    sequence: 32
    minibatches: 1
    accumulation: 4
    optimizer: adamw
    learning_rate: {start: 1e-3, warmup: 0.2, shape: constant}
    weight_decay: 1e-5
    max_grad_norm: 1.4
    cloning: {type: 30, delay: 9, queued: 1, units: 4, target: 4, location: 8}
  goal_share: 0.8
  held_out: {every_updates: 1000}
  checkpoint: {every_updates: 1000}
scale:
  auto: false
eval:
  games: 0  # Games are dear. `rtsjax.evaluate` plays them when they are wanted.
