# @package _global_
# lcx +experiment=horizon/quick
defaults:
  - override /task: horizon

_about_:
  summary: Recover known horizons and their doubling time from simulated attempts, in seconds
