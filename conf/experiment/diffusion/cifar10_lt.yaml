# @package _global_
# lcx +experiment=diffusion/cifar10_lt
defaults:
  - override /task: diffusion
  - override /model: unet
  - override /data: cifar10_lt

_about_:
  summary: Mutual learning on CIFAR-10-LT at the paper's scale, with FID; for a GPU

task:
  objective: mutual
  sampling: balanced
  target: noise
  beta: 0.011
  beta_images: null
  peers: 9
  epoch_images: 960000
  sampling_steps: 250
  sampler: ddpm
  guidance: 1.6
  samples: 1500
  val_samples: 200
  fid: true

model:
  widths: [128, 256, 256, 256]
  blocks: 2
  dropout: 0.1

data:
  batch_size: 48

trainer:
  max_epochs: null
  max_steps: 60000
  precision: bf16-mixed

optimizer:
  lr: 1.0e-4
  schedule: constant
  warmup: 5000

checkpoint:
  every_n_steps: 2000
