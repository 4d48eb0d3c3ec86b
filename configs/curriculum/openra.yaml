# From an economy alone to a passive enemy, the engine's bots, and more maps.
window: 20
threshold: 0.6
stages:
  - env: {opponents: [none], wealth: 9000, minutes: 4}
  - env: {opponents: [passive], minutes: 10}
  - env: {opponents: [normal]}
  - env: {opponents: [rush, normal, turtle]}
  - env:
      opponents: [rush, normal, turtle]
      maps: [singles, keep-off-the-grass-2, ore-lord, desert-rats, warwind, siberian-pass]
