# @package _global_
# lcx -m +experiment=ltsf/control_window task.lookback=512,1024 seed=0,1,2
defaults:
  - ltsf/control
  - _self_
  - override /data: echo

_about_:
  summary: The positive control for a long lookback, in which only the values of 1,000 steps ago tell the future

task:
  lookback: 1024

model:
  beta: 1.0e-4  # at 1, every gate shuts before the two patches that matter are found

data:
  batch_size: 32

optimizer:
  weight_decay: 1.0
