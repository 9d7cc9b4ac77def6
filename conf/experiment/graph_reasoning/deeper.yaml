# @package _global_
# lcx +experiment=graph_reasoning/deeper
defaults:
  - graph_reasoning/quick
  - _self_

_about_:
  summary: The quick experiment on larger graphs, of depth 2; about five minutes on a core

data:
  depth: 2
  train_items: 200000
  eval_items: 256
