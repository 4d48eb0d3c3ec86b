_target_: mapped.Mapped
