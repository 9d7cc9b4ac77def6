# @package _global_
# lcx -m +experiment=lm/control 'attention=glob([window,mamba*,gated_deltanet,titans_lmm,titans_mag])'
# lcx -m +experiment=lm/control attention=titans_mac,titans_mal optimizer.lr=3e-3
defaults:
  - override /task: lm
  - override /data: recall

_about_:
  summary: The positive control of the recurrent mixers, which must recall four values across a gap

task:
  length: 24
  eval_lengths: []
  probes: 1

model:
  heads: 4
  layers: 1
  hidden: 64

data:
  pairs: 4
  batch_size: 32

trainer:
  max_epochs: 1
  limit_train_batches: 600
  gradient_clip_val: 1.0

optimizer:
  lr: 1.0e-2
  betas: [0.9, 0.95]
