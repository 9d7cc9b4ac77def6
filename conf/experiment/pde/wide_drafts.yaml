# @package _global_
# lcx -m +experiment=pde/wide_drafts model.levels=1,3 seed=0,1,2
defaults:
  - override /task: pde
  - override /model: unet

_about_:
  summary: The multiscale emulator at Reynolds number 500, with coarse levels of 32 and 8 cells as in its paper

task:
  rollouts: 16
  long_rollouts: 0
  noise: 0.0
  pushforward: 0

model:
  ratios: [2, 8]
  widths: [8, 16, 32, 32]

data:
  reynolds: 500.0
  solver_grid: 96
  dt: 0.01
  spin_up: 15.0
  grid: 64
  count: 20
  frames: 120
  unit: 6.0
  batch_size: 4

trainer:
  max_epochs: 4
  limit_train_batches: 250
