_target_: shows.Marksman
