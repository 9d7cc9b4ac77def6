# @package _global_
# lcx -m +experiment=ltsf/control model.ibf=false,true model.htm=false,true seed=0,1,2,3,4
defaults:
  - override /task: ltsf
  - override /data: harmonics
  - override /model: pih

_about_:
  summary: The positive control for PIH, whose gate must drop the junk in a periodic series

task:
  lookback: 256
  horizon: 32

model:
  stride: 16
  dim: 32
  layers: 2
  hidden: 64
  dropout: 0.0
  beta: 1.0

data:
  batch_size: 64

trainer:
  max_epochs: 2
  limit_train_batches: 300

optimizer:
  lr: 5.0e-3
