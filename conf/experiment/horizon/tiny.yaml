# @package _global_
# lcx +experiment=horizon/tiny
defaults:
  - override /task: horizon

_about_:
  summary: A few simulated attempts, as a smoke test

task:
  draws: 40

data:
  models: 3
  days_apart: 400
  families: 10
