# @package _global_
# The defaults and each env's file are those for a CPU.
scale: {}
