# @package _global_
# lcx -m +experiment=diffusion/digits task.objective=plain,mutual seed=0,1,2,3,4
defaults:
  - override /task: diffusion

_about_:
  summary: Mutual learning on long-tailed digits of 8 by 8, with enough samples to compare the objectives

task:
  objective: mutual
  samples: 370
  val_samples: 148

trainer:
  max_epochs: 3

optimizer:
  lr: 4.0e-3
