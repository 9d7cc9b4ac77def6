# @package _global_
# lcx +experiment=diffusion/quick
defaults:
  - override /task: diffusion
  - override /model: unet

_about_:
  summary: Mutual learning on long-tailed digits, in about a minute on two cores

task:
  peers: 2
  guidance: 0.5
  sampling_steps: 25
  samples: 74
  val_samples: 37

model:
  widths: [16, 32]

trainer:
  max_epochs: 2

optimizer:
  lr: 6.0e-3
