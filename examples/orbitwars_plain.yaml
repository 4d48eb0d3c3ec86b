# Orbit Wars with the learner's general defaults, as a baseline without that game's tuning:
# rtsjax train config=examples/orbitwars_plain.yaml
env: {name: orbitwars, foresight: false, truncate_after: null}
model: {ownership: false}
algo:
  games: 64
  rollout: 32
  gamma: 0.99
  discount_to: zero
  advantage_lambda: null
  shaping: {rewards: []}
  entropy: {start: 0.012, end: 0.001}
  entropy_heads: {size: 1}
  optimizer: adam
  learning_rate: {start: 3e-3}
