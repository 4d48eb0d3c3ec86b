# @package _global_
defaults:
  - override /curriculum: openra

env:
  _target_: envs_bridged.openra.env.OpenRA  # Its fields are the keys.
algo:
  games: 8  # Each is a process.
  rollout: 128
  minibatches: 4
  epochs: 2  # The engine's steps are dear, and gradients cheap.
  gamma: 0.995
  gae_lambda: 0.95
  entropy: {start: 0.001, end: 0.0003}
  learning_rate: {start: 2e-4}
  teacher: {kl: {start: 0.05, end: 0.01, until: 1}}
model: {width: 96, head_width: 32, grid_width: 16, secrets: true}
imitate:
  algo: {games: 64, rollout: 8, epochs: 1, learning_rate: {start: 2e-3}}
  held_out: {every_updates: 100}
  live: {games: 96}
scale:
  auto: false
levels:
  pool: 64
eval:
  games: 0  # The curriculum's win rate measures the run.
