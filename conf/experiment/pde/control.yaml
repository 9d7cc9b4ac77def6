# @package _global_
# lcx -m +experiment=pde/control model.levels=1,2 seed=0,1,2,3,4
defaults:
  - override /task: pde
  - override /model: unet
  - override /data: wave

_about_:
  summary: The multiscale emulator's positive control, a wave whose next frame cannot be told from one frame alone

task:
  horizon: 21  # one period
  leads: [1]
  long_rollouts: 0
  together: 32
  noise: 0.0
  pushforward: 0

model:
  levels: 2
  ratios: [2, 4]
  widths: [16]
  heads: 1

data:
  batch_size: 16

trainer:
  max_epochs: 1
  limit_train_batches: 300

optimizer:
  lr: 1.0e-2
