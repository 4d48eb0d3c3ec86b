# @package _global_
env:
  _target_: envs_bridged.orbitwars.env.OrbitWarsKaggle  # The keys of `orbitwars`, and `engines`.
scale:
  auto: false
