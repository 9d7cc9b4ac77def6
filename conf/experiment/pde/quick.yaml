# @package _global_
# lcx +experiment=pde/quick
defaults:
  - override /task: pde

_about_:
  summary: The default emulator on a coarse Kolmogorov flow, in about a minute on two cores

task:
  rollouts: 8
  long_steps: 300
  long_rollouts: 4

data:
  solver_grid: 48
  dt: 0.02
  spin_up: 15.0
  count: 14
  frames: 120
  batch_size: 4

trainer:
  max_epochs: 3
  limit_train_batches: 300
