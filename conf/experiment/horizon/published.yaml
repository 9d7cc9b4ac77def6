# @package _global_
# lcx +experiment=horizon/published data.path=FILE
defaults:
  - override /task: horizon
  - override /data: horizons

_about_:
  summary: The doubling time of a table of horizons, such as METR's
