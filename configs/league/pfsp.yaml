# @package _global_
defaults:
  - override /curriculum: none

league:
  mains: 1  # The other keys are in docs/reference.md.
