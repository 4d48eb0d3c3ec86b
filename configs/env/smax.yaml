# @package _global_
env:
  _target_: envs_native.smax.env.Smax  # Its fields are the keys.
scale:
  total_steps: 1_000_000
