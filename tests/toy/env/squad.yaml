_target_: squad.Squad
