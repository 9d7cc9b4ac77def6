# @package _global_
# lcx -m +experiment=lm/control 'attention=glob([window,mamba*,gated_deltanet,titans*])' optimizer.lr=0.003,0.01
# lcx -m +experiment=lm/control attention=dense,scale_invariant,seer,hybrid model.layers=2 optimizer.lr=0.003,0.01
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
