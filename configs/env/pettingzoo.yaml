# @package _global_
env:
  _target_: envs_bridged.farama.env.PettingZooEnv  # Its fields are the keys.
algo:
  games: 32
  rollout: 32
  minibatches: 4
  epochs: 4
  value_weight: 0.25
  entropy: {start: 0.05, end: 0.01}
  learning_rate: {start: 2e-3}
model: {width: 64, grid_width: 32}
scale:
  auto: false
  total_steps: 100_000
