"""The game's stronger AIs. Arrays lead with the nations' own rows, [R] or [R, N]."""
