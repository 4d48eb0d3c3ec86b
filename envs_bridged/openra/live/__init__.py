"""Live play in a lobby, for `rtsjax.play`."""
