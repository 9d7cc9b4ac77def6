# @package _global_
# lcx +experiment=traces/tiny
defaults:
  - override /task: traces

_about_:
  summary: A few steps on a toy model that needs no download, as a smoke test

data:
  name: toy
  length: 64
  passages: [2, 1, 1]
  rows: 4
  history: 3
  block: 4
  margin: 4
  batch_size: 8

trainer:
  max_epochs: 3
  limit_train_batches: 7
  log_every_n_steps: 2
