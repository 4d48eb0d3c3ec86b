"""Run a traced JAX function, and load its quantised weights, with NumPy alone.

Only `trace.py` needs JAX. The other modules import NumPy, the standard library and each other, so
the folder can be copied anywhere under any name.
"""
