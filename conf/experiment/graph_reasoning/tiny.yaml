# @package _global_
# lcx +experiment=graph_reasoning/tiny
defaults:
  - override /task: graph_reasoning

_about_:
  summary: A few steps of a very small model, as a smoke test

task:
  chains: 2
  shots: 0

model:
  dim: 16
  dropout: 0.1

data:
  depth: 1
  short: 1
  long: 2
  dead_end: 1
  batch_size: 4
  eval_items: 8

trainer:
  max_epochs: 2
  limit_train_batches: 6
  log_every_n_steps: 2
