_target_: lcx.tasks.horizon.simulated.SimulatedAttempts
_about_:
  summary: Attempts at tasks by models whose horizons are known
  offers: [attempts]

models: 12
days_apart: 100
doubling_days: 200.0
families: 60
tasks: 4  # in a family
runs: 8  # of each model at each task
family_spread: 1.0
attempts_seed: 0
test_share: 0.2  # of the families, which validation never sees
