"""Live play in real time, for `rtsjax.play`."""
