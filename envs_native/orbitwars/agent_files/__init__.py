"""Kaggle agent files: unpacked, and run in a process of their own. It needs no JAX."""
