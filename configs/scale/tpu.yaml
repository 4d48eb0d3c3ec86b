# @package _global_
defaults:
  - gpu
