# @package _global_
# lcx -m +experiment=lm/mixers 'attention=glob(*)'
defaults:
  - override /task: lm

_about_:
  summary: A small decoder and a short fit, for comparing mixers

task:
  eval_lengths: []
  probes: 1

data:
  batch_size: 8
  eval_tokens: 8192

trainer:
  max_epochs: 1
  limit_train_batches: 150
  gradient_clip_val: 1.0

optimizer:
  lr: 1.0e-2
