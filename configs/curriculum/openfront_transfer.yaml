# A few stages on the real engine, for a policy that has been through the native curriculum.
threshold: 0.8
stages:
  - env: {maps: [pangaea, blacksea, betweentwoseas], nations: 5, bots: 48, difficulty: Easy, minutes: 35}
  - env: {maps: [pangaea, blacksea, betweentwoseas], nations: 9, bots: 30, difficulty: Medium, minutes: 20}
