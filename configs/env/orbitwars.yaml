# @package _global_
env:
  _target_: envs_native.orbitwars.env.OrbitWars  # Its fields are the keys.
scale:
  total_steps: 1_500_000  # About four minutes on two cores.
eval:
  every_updates: 200
