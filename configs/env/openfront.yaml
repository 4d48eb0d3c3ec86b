# @package _global_
defaults:
  - override /curriculum: openfront

env:
  _target_: envs_native.openfront.env.OpenFront  # Its fields are the keys.
scale:
  total_steps: 2_000_000
model:
  width: 64
algo:
  games: 64
  rollout: 32
  minibatches: 4
  gamma: 0.995
  gae_lambda: 0.95
  optimizer: muon
  learning_rate: {start: 0.004}
  entropy: {start: 0.005, end: 0.001}
levels:
  pool: 64
  every_updates: 8
eval:
  games: 0  # The curriculum's win rate measures the run.
accelerator:  # With scale=gpu or tpu.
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
