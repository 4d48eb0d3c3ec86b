# The keys and their defaults are the fields of this class.
_target_: envs_native.orbitwars.env.OrbitWars
