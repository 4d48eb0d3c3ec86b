_target_: tables.Guarded
