# @package _global_
# lcx +experiment=ltsf/tiny
defaults:
  - override /task: ltsf
  - override /model: pih

_about_:
  summary: A few steps of a very small model, as a smoke test

task:
  lookback: 48
  horizon: 12

model:
  dim: 8
  heads: 2
  layers: 2
  hidden: 16

data:
  batch_size: 8
  eval_stride: 23

trainer:
  max_epochs: 3
  limit_train_batches: 7
  log_every_n_steps: 2
