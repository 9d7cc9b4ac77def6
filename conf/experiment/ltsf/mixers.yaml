# @package _global_
# lcx -m +experiment=ltsf/mixers 'attention=glob(*)'
defaults:
  - override /task: ltsf
  - override /model: patchtst

_about_:
  summary: A small PatchTST and a short fit, for comparing mixers

model:
  dim: 32
  heads: 2
  layers: 2
  hidden: 64
  stride: 16

data:
  batch_size: 8
  eval_stride: 8
  calendar: false  # so that the mixer alone has to find the cycles
  non_negative: false

trainer:
  max_epochs: 1
  limit_train_batches: 150
  gradient_clip_val: 1.0

optimizer:
  lr: 2.0e-3
