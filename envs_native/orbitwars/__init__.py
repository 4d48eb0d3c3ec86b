"""Kaggle's Orbit Wars."""
