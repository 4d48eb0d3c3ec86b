# An hour on two cores: rtsjax train config=examples/orbitwars_long.yaml
env: {name: orbitwars, four_player_share: 0.5}
model: messages
run_dir: runs/long
total_steps: 10_000_000
algo:
  games: 256
  rollout: 32
  minibatches: 32
  advantage_lambda: 0.85
  win_weight: 0.3
  shaping: {until: 0.1}
  ownership: {credit: {until: 0.6}}
  entropy: {start: 0.02, end: 0.006}
  learning_rate: {start: 0.006}
  weight_decay: 0.02
levels: {every_updates: 1}
checkpoint: {every_updates: 100}
eval: {games: 0}
temperature: 0
