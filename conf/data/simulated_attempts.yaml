_target_: lcx.tasks.horizon.simulated.SimulatedAttempts
_about_:
  summary: Attempts at tasks by models whose horizons are known
  offers: [attempts]

models: 12  # the number of simulated models
days_apart: 100  # days from one model's release to the next
doubling_days: 200.0  # days in which the true horizon doubles
families: 60  # the number of task families, which are groups of related tasks
tasks: 4  # tasks in each family
runs: 8  # attempts by each model at each task
family_spread: 1.0  # the standard deviation, in logits, of a family's difficulty beyond what its length explains
attempts_seed: 0  # the seed of the simulation, which the run's seed does not affect
test_share: 0.2  # the fraction of the task families that is held out for the test
