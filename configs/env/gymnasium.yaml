# @package _global_
env:
  _target_: envs_bridged.farama.env.GymnasiumEnv  # Its fields are the keys.
algo:
  games: 32
  rollout: 32
  minibatches: 4
  epochs: 4
  gamma: 0.98
  gae_lambda: 0.9
  value_weight: 0.02  # Returns may be large, and the critic shares the policy's encoder.
  win_weight: 0
  entropy: {start: 0.01, end: 0}
  learning_rate: {start: 2e-3}
model: {width: 64, grid_width: 32}
scale:
  auto: false
  total_steps: 80_000
eval:
  games: 16
