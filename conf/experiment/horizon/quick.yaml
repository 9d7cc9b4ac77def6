# @package _global_
# lcx +experiment=horizon/quick
defaults:
  - override /task: horizon

_about_:
  summary: Estimate models' time horizons and their doubling time from simulated attempts at tasks, in seconds
