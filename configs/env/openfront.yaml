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
scale:
  auto: false
levels:
  pool: 32
eval:
  games: 0  # The curriculum's win rate measures the run.
