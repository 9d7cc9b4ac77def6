# @package _global_
# lcx +experiment=diffusion/quick
defaults:
  - override /task: diffusion

_about_:
  summary: Generate digits of rare classes, and test whether they help a classifier; in under a minute

task:
  samples: 74
  val_samples: 37

trainer:
  max_epochs: 2

optimizer:
  lr: 4.0e-3
