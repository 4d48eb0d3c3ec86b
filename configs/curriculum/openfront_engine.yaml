# From one Easy nation to Impossible ones among 150 bots. The engine's timer ends a game that
# nobody has won, in favour of the largest player.
stages:
  - env: {maps: [onion], nations: 1, bots: 0, difficulty: Easy, minutes: 10, timer: true}
    learning_rate: 1e-3
  - env: {maps: [onion], nations: 3, bots: 0, difficulty: Easy, minutes: 10, timer: true}
    learning_rate: 1e-3
  - env: {maps: [onion, pangaea], nations: 3, bots: 5, difficulty: Easy, minutes: 10, timer: true}
    learning_rate: 8e-4
  - env: {maps: [pangaea, caucasus], nations: 6, bots: 10, difficulty: Easy, minutes: 15, timer: true}
    learning_rate: 8e-4
  - env: {maps: [pangaea, caucasus, blacksea], nations: 9, bots: 30, difficulty: Easy, minutes: 15, timer: true}
    learning_rate: 6e-4
  - env: {maps: [caucasus, blacksea, betweentwoseas], nations: 9, bots: 30, difficulty: Medium, minutes: 15, timer: true}
    learning_rate: 6e-4
  - env: {maps: [blacksea, betweentwoseas, world], nations: 15, bots: 50, difficulty: Medium, minutes: 20, timer: true}
    learning_rate: 4e-4
  - env: {maps: [betweentwoseas, world, asia], nations: 15, bots: 80, difficulty: Medium, minutes: 20, timer: true}
    learning_rate: 4e-4
  - env: {maps: [caucasus, world, asia], nations: 20, bots: 80, difficulty: Hard, minutes: 25, timer: true}
    learning_rate: 3e-4
  - env: {maps: [pangaea, caucasus, blacksea, betweentwoseas, world, asia], nations: 20, bots: 120, difficulty: Hard, minutes: 25, timer: true}
    learning_rate: 2e-4
  - env: {maps: [pangaea, caucasus, blacksea, betweentwoseas, world, asia], nations: 25, bots: 150, difficulty: Impossible, minutes: 25, timer: true}
    learning_rate: 2e-4
