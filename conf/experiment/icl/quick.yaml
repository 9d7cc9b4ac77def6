# @package _global_
# lcx +experiment=icl/quick
defaults:
  - override /task: icl

_about_:
  summary: SmolLM2-135M classifies support messages from 24 examples in its prompt, compared with TF-IDF and embeddings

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
