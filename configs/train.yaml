# Keys, types and defaults are in docs/reference.md. A group's file holds only what it changes.
defaults:
  - curriculum: none  # Before `env`, whose file may override it.
  - algo: ppo  # Before `env` and `league`, so that what they have tuned holds for any algorithm.
  - env: ???
  - league: none
  - model: null  # The env's own, or else `pooled`.
  - scale: cpu  # Unless the user names one, the scale is that of the device found.
  - _self_
