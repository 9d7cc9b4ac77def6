# @package _global_
# lcx +experiment=diffusion/tiny
defaults:
  - override /task: diffusion
  - override /model: mlp

_about_:
  summary: A few steps of a very small model, as a smoke test

task:
  objective: mutual
  peers: 2
  sampler: ddpm
  sampling_steps: 2
  guidance: 0.5
  samples: 4
  val_samples: 2
  count: 2

model:
  dim: 64
  layers: 1

data:
  held_out: 3
  head: 20
  batch_size: 8

trainer:
  max_epochs: 3
  limit_train_batches: 7
  log_every_n_steps: 2
