"""Kaggle's Orbit Wars. `env.py` lists what each module is for."""
