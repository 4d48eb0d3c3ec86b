# @package _global_
# OpenRA for a policy that leads squads, as pretrained:openra does.
env:
  _target_: envs_bridged.openra.env.OpenRA  # Its fields are the keys.
  squads: true
  entities: 192  # A soldier past this number would get no orders.
  opponents: [rush, normal, turtle, scripted]
  # A fight's outcome comes within seconds, so it teaches more than a game's does. A large reward
  # for income would pay for dragging the game out.
  rewards: {assets: 0.1, combat: 0.6, harvest: 0.05}
  items: [
    powr, proc, tent, barr, weap, fix, dome, pbox, gun, ftur, tsla,
    e1, e2, e3, e4, harv, jeep, apc, ftrk, 1tnk, 2tnk, 3tnk, arty, v2rl,
  ]
algo:
  games: 8  # Each is a process.
  rollout: 32
  minibatches: 4
  epochs: 4  # The engine's steps are dear, and gradients cheap.
  gamma: 0.97  # For 16 rounds, which are 15 seconds.
  gae_lambda: 0.85
  entropy: {start: 0.001, end: 0}
  learning_rate: {start: 2e-4, end: 2e-5}
  teacher: {kl: {start: 0.3, end: 0.03}, heads: {order: 0.2, wave: 0}}
model: {width: 64, head_width: 32, secrets: true}
imitate:
  total_steps: 200000
  algo:
    games: 32
    rollout: 8
    minibatches: 1
    epochs: 1
    optimizer: adamw
    weight_decay: 0.5  # Or it learns its few games by heart.
    label_smoothing: 0.03  # `scripted` never raids or retreats, and builds few of the items.
    entropy: {start: 0, end: 0}
    learning_rate: {start: 2e-3, end: 0}
  held_out: {share: 0}  # With so few games, the best on held-out ones is a blurred copy.
  live: {games: 48}
scale:
  auto: false
levels:
  pool: 4096
eval:
  games: 0
