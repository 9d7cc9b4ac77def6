# @package _global_
# lcx -m +experiment=diffusion/digits task.objective=plain,balanced,cbdm,mutual seed=0,1,2
defaults:
  - override /task: diffusion

_about_:
  summary: Long-tailed digits, with enough samples to compare the objectives

task:
  samples: 370

trainer:
  max_epochs: 6

optimizer:
  lr: 4.0e-3
