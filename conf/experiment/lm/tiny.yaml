# @package _global_
# lcx +experiment=lm/tiny
defaults:
  - override /task: lm

_about_:
  summary: A few steps of a very small model, as a smoke test

task:
  length: 32
  eval_lengths: [80]
  probes: 9
  new_tokens: 20

model:
  dim: 16
  dropout: 0.1

data:
  batch_size: 4
  eval_tokens: 640

trainer:
  max_epochs: 3
  limit_train_batches: 7
  log_every_n_steps: 2
