"""OpenFront in JAX, and what it shares with the real engine."""
