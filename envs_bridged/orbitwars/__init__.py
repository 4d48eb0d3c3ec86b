"""Orbit Wars on Kaggle's own interpreter."""
