# Small maps first, since a step costs as much as its map is large. The last is the default game.
stages:
  - env: {side: 192, bots: 15, minutes: 2}
  - env: {side: 256, bots: 20, minutes: 2}
  - env: {side: 512, bots: 20, minutes: 8}
