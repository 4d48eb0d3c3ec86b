"""SMAX, the StarCraft-like unit fights of JaxMARL (Rutherford et al., 2023), on its own rules."""
