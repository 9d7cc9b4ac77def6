# @package _global_
# lcx +experiment=diffusion/quick
defaults:
  - override /task: diffusion

_about_:
  summary: Long-tailed digits, and what topping them up is worth to a classifier, in under a minute

task:
  samples: 74
  val_samples: 37

trainer:
  max_epochs: 2

optimizer:
  lr: 4.0e-3
