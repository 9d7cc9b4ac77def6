# @package _global_
# lcx +experiment=robustness/tiny
defaults:
  - override /task: robustness

_about_:
  summary: A few steps on very small prompts, as a smoke test

task:
  train_length: 2
  lengths: [2, 5]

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
