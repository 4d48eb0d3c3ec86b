stages:
  - env: {size: 3}
  - env: {size: 2, turns: 3}
    learning_rate: 0.5
    opponent: idle
