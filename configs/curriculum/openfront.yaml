# From a small map with one Easy nation to Medium nations on maps of every size. Only an outright
# win counts. Coarser cells make the first stage cheap.
threshold: 0.7
demotion: 0.1
window: 80
stages:
  - env: {side: 320, cells: 32, bots: 10, nations: 1, difficulty: Easy, minutes: 8}
  - env: {side: 1600, min_side: 600, bots: 48, nations: 5, difficulty: Easy, minutes: 25}
  - env: {side: 1600, min_side: 600, bots: 30, nations: 9, difficulty: Medium, minutes: 20}
