# @package _global_
# lcx -m +experiment=lm/recall 'attention=glob([dense,window,mamba*,gated_deltanet,titans*])'
defaults:
  - override /task: lm
  - override /data: recall

_about_:
  summary: Recall the values of keys across a gap that is wider than the attention window

task:
  length: 48
  eval_lengths: [96, 192, 384, 768]
  probes: 64

model:
  heads: 4
  hidden: 128

data:
  pairs: 4

trainer:
  max_epochs: 8
  limit_train_batches: 200
  gradient_clip_val: 1.0

optimizer:
  lr: 3.0e-3
  betas: [0.9, 0.95]
  weight_decay: 0.1
