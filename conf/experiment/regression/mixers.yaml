# @package _global_
# lcx -m +experiment=regression/mixers attention=dense,mamba,mamba2
defaults:
  - override /task: regression
  - override /model: decoder

_about_:
  summary: In-context regression with a small decoder, for comparing mixers

model:
  dim: 32

data:
  batch_size: 64
  val_items: 1000
  test_items: 10000

trainer:
  max_epochs: 6
  limit_train_batches: 250
  gradient_clip_val: 1.0

optimizer:
  lr: 5.0e-3
