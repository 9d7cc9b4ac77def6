# @package _global_
# lcx -m +experiment=ltsf/mew model.ibf=false,true model.htm=false,true task.lookback=96,192,336,512,1024 seed=0,1,2
defaults:
  - override /task: ltsf
  - override /data: etth1
  - override /model: pih

_about_:
  summary: ETTh1 at horizon 720, on a budget small enough for a grid over lookbacks

task:
  horizon: 720

data:
  batch_size: 16

trainer:
  max_epochs: 1
  limit_train_batches: 400

optimizer:
  lr: 5.0e-3
  weight_decay: 3.0  # with less, the networks overfit and lose to ridge
