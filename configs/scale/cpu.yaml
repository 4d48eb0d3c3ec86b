# @package _global_
# About ten minutes on two cores.
scale:
  total_steps: 700_000
