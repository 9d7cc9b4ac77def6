# @package _global_
# lcx +experiment=nash/tiny
defaults:
  - override /task: nash

_about_:
  summary: A few very small games, as a smoke test

task:
  betas: []
  iterations: 20
  count: 5

model:
  features: 4

data:
  offsets: [0.5]
  draws: 9
  eval_samples: 10
