# @package _global_
# lcx +experiment=diffusion/quick
defaults:
  - override /task: diffusion

_about_:
  summary: Mutual learning on long-tailed digits, in about a minute on two cores

trainer:
  max_epochs: 4

optimizer:
  lr: 4.0e-3
