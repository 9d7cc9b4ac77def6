# @package _global_
# lcx +experiment=ltsf/auto data.path=load.csv task.horizon=24
defaults:
  - override /task: ltsf
  - override /data: csv
  - override /model: auto

_about_:
  summary: The recommended way to forecast your own table. It downloads nothing

trainer:
  max_time: 600
