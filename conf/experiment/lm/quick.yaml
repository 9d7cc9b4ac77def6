# @package _global_
# lcx +experiment=lm/quick
defaults:
  - override /task: lm

_about_:
  summary: A byte-level language model, trained on Python's language reference in about a minute on two cores

task:
  eval_lengths: [256, 512, 1024]
  probes: 64

data:
  batch_size: 16

trainer:
  max_epochs: 5
  gradient_clip_val: 1.0

optimizer:
  lr: 1.0e-2
  betas: [0.9, 0.95]
  weight_decay: 0.1
