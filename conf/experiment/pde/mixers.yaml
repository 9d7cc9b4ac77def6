# @package _global_
# lcx -m +experiment=pde/mixers 'attention=glob(*)'
defaults:
  - override /task: pde
  - override /model: unet

_about_:
  summary: A small emulator and a short fit, for comparing mixers

task:
  noise: 0.0
  pushforward: 0
  horizon: 10
  rollouts: 8
  long_steps: 20
  long_rollouts: 1

model:
  levels: 1
  widths: [8, 16, 32]
  heads: 2
  layers: 2

data:
  solver_grid: 48
  dt: 0.02
  spin_up: 15.0
  count: 14
  frames: 120
  history: 2
  batch_size: 4

trainer:
  max_epochs: 1
  limit_train_batches: 150

optimizer:
  betas: [0.9, 0.999]
