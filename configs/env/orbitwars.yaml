# @package _global_
env:
  _target_: envs_native.orbitwars.env.OrbitWars  # Its fields are the keys.
scale:
  total_steps: 1_500_000  # About four minutes on two cores.
eval:
  every_updates: 200
temperature: 0.5  # Self-play's policies win more so than at 1.
imitate:
  temperature: 1  # A clone's likeliest action is nearly always to hold.
