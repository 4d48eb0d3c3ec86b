# About 0.2M parameters on Orbit Wars. It pays in runs of an hour or more on a CPU.
encoder: pooled
width: 64
depth: 3
expansion: 2
messages: 2
