_target_: shows.Field
