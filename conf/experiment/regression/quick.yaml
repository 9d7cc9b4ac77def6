# @package _global_
# lcx +experiment=regression/quick
defaults:
  - override /task: regression

_about_:
  summary: One Mamba-style layer learns in-context regression by online gradient descent, in half a minute

data:
  batch_size: 128

trainer:
  max_epochs: 6
  limit_train_batches: 80
  gradient_clip_val: 100.0

optimizer:
  algorithm: sgd
