# @package _global_
defaults:
  - override /curriculum: ladder

env:
  _target_: toy.Ladder
