# @package _global_
# About ten minutes on two cores.
scale:
  total_steps: 1_000_000
