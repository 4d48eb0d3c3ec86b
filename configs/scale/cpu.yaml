# @package _global_
# The defaults in rtsjax/runs.py and each env's file are those for a CPU.
scale: {}
