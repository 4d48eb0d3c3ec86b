# The recipe of pretrained:orbitwars: rtsjax train config=examples/orbitwars_gpu.yaml
env: {name: orbitwars, four_player_share: 0.4}
model:
  encoder: pooled
  width: 96
  depth: 4
  expansion: 2
  activation: relu
  messages: 3
  head_width: 32
run_dir: runs/gpu
max_minutes: 15.7  # On a card slower than an H200, add max_minutes=null total_steps=131000000.
algo:
  games: 2048
  rollout: 32
  minibatches: 32
  precision: bfloat16
  advantage_lambda: 0.85
  win_weight: 0.3
  shaping: {until: 0.05}
  ownership: {credit: {until: 0.5}}
  entropy: {start: 0.02, end: 0.004}
  learning_rate: {start: 0.004, shape: linear}
  weight_decay: 0.02
levels: {pool: 512, every_updates: 1, renew: 4}
checkpoint: {every_updates: 1000}
eval: {games: 0}
temperature: 0
