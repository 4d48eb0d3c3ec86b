"""Games whose rules are written in pure JAX."""
