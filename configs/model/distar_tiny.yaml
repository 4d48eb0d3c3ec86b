# The same parts as distar_small, for tests.
defaults:
  - distar_small

width: 32
depth: 1
expansion: 1
head_width: 16
grid_width: 8
grid_depth: 1
