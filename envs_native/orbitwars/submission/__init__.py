"""A policy as a Kaggle submission."""
