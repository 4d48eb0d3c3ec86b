_target_: envs_native.openfront.env.OpenFront
