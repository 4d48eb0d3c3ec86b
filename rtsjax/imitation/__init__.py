"""Behaviour cloning: collecting demonstrations, caching them, and learning from them."""
