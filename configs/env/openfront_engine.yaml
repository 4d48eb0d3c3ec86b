# @package _global_
defaults:
  - override /curriculum: openfront_engine

env:
  _target_: envs_bridged.openfront.env.OpenFrontEngine  # Its fields are the keys.
model:
  width: 64
algo:
  games: 32
  rollout: 32
  minibatches: 2
  epochs: 2
  gamma: 0.995
  gae_lambda: 0.95
  optimizer: muon
  entropy: {start: 0.005, end: 0.002}
  learning_rate: {start: 1e-3}
scale:
  auto: false
levels:
  pool: 32
eval:
  games: 0  # The curriculum's win rate measures the run.
