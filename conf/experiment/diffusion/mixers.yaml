# @package _global_
# lcx -m +experiment=diffusion/mixers 'attention=glob(*)'
defaults:
  - override /task: diffusion
  - override /model: dit

_about_:
  summary: A small DiT and a short fit, for comparing mixers

task:
  objective: plain
  sampler: ddim
  sampling_steps: 10
  samples: 37
  val_samples: 8
  spread_penalty: false  # the plain distance, which the table in docs/results.md has

model:
  dim: 32
  heads: 2
  layers: 2

data:
  batch_size: 32

trainer:
  max_epochs: 1
  limit_train_batches: 200
  gradient_clip_val: 1.0

optimizer:
  lr: 6.0e-3
