# @package _global_
# lcx +experiment=ltsf/quick
defaults:
  - override /task: ltsf
  - override /model: pih

_about_:
  summary: PIH on the bundled weather, in about a minute on two cores

trainer:
  max_epochs: 3
  limit_train_batches: 100

optimizer:
  lr: 2.0e-3
