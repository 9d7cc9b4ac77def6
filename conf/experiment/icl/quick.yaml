# @package _global_
# lcx +experiment=icl/quick
defaults:
  - override /task: icl

_about_:
  summary: SmolLM2-135M labels support messages behind 24 examples, calibrated and not, beside the cheap classifiers

task:
  method: random
  shots: 24
  random_orders: 6
  correlations: false
  rounds: 1  # these three are for task.method=hido and its baselines
  candidates: 4
  probes: 16

data:
  template: 'Customer: {text}\nThis message is about {label}.\n\n'  # the best of six on validation
