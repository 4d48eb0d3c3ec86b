# @package _global_
defaults:
  - override /curriculum: openfront

env:
  _target_: envs_native.openfront.env.OpenFront  # Its fields are the keys.
algo:
  games: 32
  rollout: 32
  minibatches: 8
  gamma: 0.98
  learning_rate: {start: 2e-3}
  entropy: {start: 0.005, end: 0.001}
levels:
  pool: 32
eval:
  games: 0  # The curriculum's win rate measures the run.
accelerator:  # With scale=gpu or tpu. The default game fits a card of 24 GB.
  model: {grid_width: 32, grid_depth: 2}
  algo:
    games: 1024
    minibatches: 32
    learning_rate: {start: 1e-3, shape: cosine}
  curriculum:
    window: 1280  # More than the batch, or the games that end first would clear a stage alone.
  levels:
    pool: 128
  scale:
    total_steps: 30_000_000
