# @package _global_
# lcx +experiment=horizon/published data.path=FILE
defaults:
  - override /task: horizon
  - override /data: horizons

_about_:
  summary: How fast the length of tasks that models can do doubles, from a table of time horizons such as METR's
