# @package _global_
env:
  _target_: envs_bridged.orbitwars.env.OrbitWarsKaggle  # The keys of `orbitwars`, and `engines`.
scale:
  auto: false
search:
  depth: 8
  players: 2  # With more, it has shown no gain.
temperature: 0.5  # Self-play's policies win more so than at 1.
imitate:
  temperature: 1  # A clone's likeliest action is nearly always to hold.
