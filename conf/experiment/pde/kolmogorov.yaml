# @package _global_
# lcx +experiment=pde/kolmogorov
defaults:
  - override /task: pde

_about_:
  summary: The default emulator on Kolmogorov flow at Reynolds number 100, with long rollouts; a few minutes

task:
  long_rollouts: 20
  together: 32

data:
  batch_size: 4

trainer:
  max_epochs: 2
  limit_train_batches: 1000
