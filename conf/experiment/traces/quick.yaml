# @package _global_
# lcx +experiment=traces/quick
defaults:
  - override /task: traces

_about_:
  summary: Train AttentionPredictor's network on SmolLM2-135M's attention, in about a minute on two cores

trainer:
  max_epochs: 2

optimizer:
  lr: 1.0e-2
