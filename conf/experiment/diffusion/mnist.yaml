# @package _global_
# lcx -m +experiment=diffusion/mnist task.objective=plain,mutual seed=0,1,2,3,4
defaults:
  - override /task: diffusion
  - override /data: mnist_lt

_about_:
  summary: Mutual learning on long-tailed MNIST digits of 28 by 28; it needs lcx[mnist]

task:
  objective: mutual
  samples: 300
  val_samples: 100

trainer:
  max_epochs: 4

optimizer:
  lr: 4.0e-3
