# @package _global_
env:
  _target_: envs_native.smax.env.Smax  # Its fields are the keys.
algo:
  games: 128
  minibatches: 8
  optimizer: muon
  learning_rate: {start: 1e-2}
  entropy: {start: 0.01, end: 0}
scale:
  total_steps: 1_000_000
eval:
  games: 128
  every_updates: 250  # The training games' `win_rate` already measures the same.
accelerator:
  scale: {total_steps: 20_000_000}
  algo:
    games: 1024
    learning_rate: {start: 3e-3}
