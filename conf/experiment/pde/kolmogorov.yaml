# @package _global_
# lcx +experiment=pde/kolmogorov [model.levels=1]
defaults:
  - override /task: pde

_about_:
  summary: Kolmogorov flow at Reynolds number 100, with 14,000 updates; a quarter of an hour or so on two cores

data:
  batch_size: 8

trainer:
  max_epochs: 14
  limit_train_batches: 1000
  gradient_clip_val: 1.0

optimizer:
  lr: 3.0e-3
  betas: [0.9, 0.95]
