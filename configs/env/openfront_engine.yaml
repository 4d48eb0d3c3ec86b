_target_: envs_bridged.openfront.env.OpenFrontEngine
