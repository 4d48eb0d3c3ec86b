# @package _global_
defaults:
  - override /model: transformer

scale:
  total_steps: 100_000_000
algo:
  games: 2048
  precision: bfloat16
  learning_rate: {start: 1e-3, shape: cosine}
levels:
  pool: 1024
  every_updates: 1
  renew: 2
eval:
  games: 256
  every_updates: 100
