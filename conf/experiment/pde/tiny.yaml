# @package _global_
# lcx +experiment=pde/tiny
defaults:
  - override /task: pde
  - override /model: unet

_about_:
  summary: A few steps of a very small model, as a smoke test

task:
  horizon: 2
  rollouts: 3
  long_steps: 3
  long_rollouts: 1
  together: 2
  pushforward: 0
  steps: 3

model:
  ratios: [2, 4, 8]
  widths: [4, 8]
  draft_blocks: 0
  heads: 2
  layers: 2
  dropout: 0.1

data:
  solver_grid: 16
  grid: 8
  dt: 0.05
  spin_up: 1.0
  count: 5
  frames: 12
  batch_size: 4

trainer:
  max_epochs: 3
  limit_train_batches: 7
  log_every_n_steps: 2
