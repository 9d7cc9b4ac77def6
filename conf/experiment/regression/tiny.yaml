# @package _global_
# lcx +experiment=regression/tiny
defaults:
  - override /task: regression

_about_:
  summary: A few steps of a very small model, as a smoke test

model:
  state: 4

data:
  dim: 2
  shots: 11
  val_items: 9
  test_items: 20
  batch_size: 4

trainer:
  max_epochs: 3
  limit_train_batches: 7
  log_every_n_steps: 2
