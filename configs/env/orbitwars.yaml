# @package _global_
env:
  _target_: envs_native.orbitwars.env.OrbitWars  # Its fields are the keys.
scale:
  total_steps: 2_500_000  # About six minutes on two cores.
model:
  ownership: true
algo:
  games: 128
  rollout: 16
  gamma: 0.995
  discount_to: par
  advantage_lambda: 0.8
  shaping: {rewards: [production, ships], start: 1, until: 0.2}
  ownership: {worth: production}
  entropy: {start: 0.015, end: 0.003}
  entropy_heads: {size: 0}  # A fleet of a random size is nearly always wasted.
  optimizer: muon
  learning_rate: {start: 0.01}
levels:
  pool: 256
  every_updates: 4
checkpoint:
  every_updates: 250
eval:
  every_updates: 500
search:
  depth: 8
  players: 2  # With more, it has shown no gain.
temperature: 0.5  # Self-play's policies win more so than at 1.
imitate:
  temperature: 1  # A clone's likeliest action is nearly always to hold.
