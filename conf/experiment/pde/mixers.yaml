# @package _global_
# lcx -m +experiment=pde/mixers 'attention=glob(*)'
defaults:
  - override /task: pde

_about_:
  summary: A small emulator and a short fit, for comparing mixers

task:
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
  batch_size: 4

trainer:
  max_epochs: 1
  limit_train_batches: 150
  gradient_clip_val: 1.0

optimizer:
  lr: 3.0e-3
