# @package _global_
# lcx +experiment=ltsf/best data.path=load.csv task.horizon=24
defaults:
  - override /task: ltsf
  - override /data: csv
  - override /model: auto

_about_:
  summary: ltsf/auto with Chronos-2 among the candidates, and more time

model:
  families: [ridge, quantile_mlp, trees, statistical, chronos]
  steps: 4000

data:
  eval_windows: 250  # Chronos-2 takes up to two seconds a window on one core

trainer:
  max_time: 3600
