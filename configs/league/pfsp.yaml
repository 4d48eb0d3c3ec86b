# @package _global_
defaults:
  - override /curriculum: none

league:
  mains: 1  # The other keys are in rtsjax/arena/league.py.
