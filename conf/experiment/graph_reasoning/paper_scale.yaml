# @package _global_
# lcx -m +experiment=graph_reasoning/paper_scale task.strategy=dfs,path,shortest
defaults:
  - override /task: graph_reasoning

_about_:
  summary: The paper's setting, with four layers, graphs of depth 5 and 200 epochs; for a GPU

task:
  chains: 64
  pack: 1048576

model:
  dim: 128
  heads: 4
  layers: 4
  hidden: 128

data:
  depth: 5
  batch_size: 1000
  eval_items: 1000

trainer:
  precision: bf16-mixed
  max_epochs: 200

optimizer:
  lr: 3.0e-3
  warmup: 0.1
  weight_decay: 0.05
