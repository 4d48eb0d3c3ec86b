"""Encoders, action heads and the policy that joins them."""
