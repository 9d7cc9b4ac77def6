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

trainer:
  max_epochs: 3
  limit_train_batches: 130

optimizer:
  lr: 2.0e-3
