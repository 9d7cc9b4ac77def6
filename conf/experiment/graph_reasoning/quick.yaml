# @package _global_
# lcx +experiment=graph_reasoning/quick
defaults:
  - override /task: graph_reasoning
  - override /attention: hybrid

_about_:
  summary: A small decoder learns to search small graphs with a chain of thought, in about a minute

task:
  commas: true
  easy_share: 0.75

attention:  # the first layer gathers each edge at its comma, and the second looks edges up
  pattern: [window, dense]
  window: {window: 3}
  dense: {positions: none}

model:
  hidden: 32

data:
  depth: 1
  train_items: 80000
  batch_size: 48
  eval_items: 128

trainer:
  max_epochs: 1
  gradient_clip_val: 1.0

optimizer:
  lr: 5.0e-3
  betas: [0.9, 0.95]
  weight_decay: 0.05
