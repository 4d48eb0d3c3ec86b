# @package _global_
# About four minutes on two cores.
scale:
  total_steps: 1_500_000
