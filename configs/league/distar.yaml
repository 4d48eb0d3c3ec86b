# @package _global_
# DI-star's reinforcement learning, from a supervised model as both `init` and `teacher`.
# As in its config for one PC, one learner plays three games, which are six processes.
defaults:
  - pfsp
  - _self_

league:
  main_exploiters: 0
  league_exploiters: 0
  bots: []
  min_games: 100
  phase_updates: 8_333_333  # 400 million steps.
algo:
  games: 3
  rollout: 16
  sequence: 16
  minibatches: 1
  lag: 1
  surrogate: weighted
  gamma: 1
  gae_lambda: 0.8
  upgo: 1
  value_weight: 10
  critic_warmup: 4000
  entropy: {start: 1e-4, shape: constant}
  learning_rate: {start: 1e-5, warmup: 0, shape: constant}
  max_grad_norm: 1
  teacher: {kl: {start: 0.002, shape: constant}}
checkpoint:
  every_updates: 1000
