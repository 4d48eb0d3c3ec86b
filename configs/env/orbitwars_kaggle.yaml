# The keys of `orbitwars`, and `engines`.
_target_: envs_bridged.orbitwars.env.OrbitWarsKaggle
