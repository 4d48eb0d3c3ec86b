# The recipe of pretrained:openra, from a clone of `scripted_squads`. See docs/openra-squads.md.
env:
  name: openra_squads
  opponents: [policy]
  maps: [singles, singles, singles, keep-off-the-grass-2, ore-lord, desert-rats, warwind]
  minutes: 12  # A longer game is seldom won, and costs as much as three short ones.
init: runs/openra_squads_clone
teacher: runs/openra_squads_clone
run_dir: runs/openra_squads
max_minutes: 14
temperature: 0.5
league:
  mains: 1
  main_exploiters: 0
  league_exploiters: 0
  bots: [rush, normal, turtle, scripted, scripted_squads]
  main_weighting: normal  # With `squared`, most games would be against `scripted`.
  self_play: 0.05
  phase_updates: 150
goals:
  file: examples/openra_goals.json
  blank: 0.75
  order: 0
  built: 0.5
algo:
  critic_warmup: 3
  learning_rate: {start: 1.5e-4, end: 3e-5}
