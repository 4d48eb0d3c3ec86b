# @package _global_
defaults:
  - override /curriculum: openra

env:
  _target_: envs_bridged.openra.env.OpenRA  # Its fields are the keys.
algo:
  games: 8  # Each is a process.
  rollout: 128
  minibatches: 8
  gamma: 0.995
  gae_lambda: 0.95
  entropy: {start: 0.001, end: 0.0003}
  learning_rate: {start: 1e-3}
levels:
  pool: 64
eval:
  games: 0  # The curriculum's win rate measures the run.
