# @package _global_
# lcx +experiment=icl/quick
defaults:
  - override /task: icl

_about_:
  summary: HIDO orders 24 support messages for SmolLM2-135M, in about two minutes on two cores

task:
  shots: 24
  random_orders: 8
  rounds: 1
  candidates: 4
  probes: 16

data:
  template: 'Customer: {text}\nThis message is about {label}.\n\n'  # the best of six on validation
