# @package _global_
# lcx -m +experiment=diffusion/control task.beta=0,1,10 seed=0,1,2,3,4
defaults:
  - override /task: diffusion
  - override /model: mlp
  - override /data: mixed_digits

_about_:
  summary: The positive control of mutual learning, with classes of 5 and 500 images from the same distribution

task:
  objective: mutual
  sampling: balanced
  networks: separate  # so that nothing but the mutual term passes from the head to the tail
  beta: 1.0
  beta_images: 100
  label_dropout: 0.0
  val_samples: 148

model:
  dim: 128
  layers: 2

trainer:
  max_epochs: 1

optimizer:
  lr: 4.0e-3
