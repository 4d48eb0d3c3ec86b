"""OpenFront on its own engine, run under Node."""
