format: 1
experiment: graph_reasoning/tiny
choices:
  task: graph_reasoning
  data: bridge
  model: decoder
  attention: dense
  memory: full
  parallel: single
  launcher: local
task:
  strategy: dfs
  walk_steps: null
  budget: null
  commas: false
  easy_share: 0.0
  chains: 2
  temperature: 1.0
  shots: 0
  pack: 16384
data:
  pool: null
  train_items: 500000
  eval_items: 8
  depth: 1
  short: 1
  long: 2
  dead_end: 1
  batch_size: 4
  eval_batch_size: 64
model:
  dim: 16
  heads: 2
  layers: 2
  hidden: null
  dropout: 0.1
  tie_embeddings: false
attention:
  positions: auto
  rope_base: null
  rope_fraction: null
  qk_norm: false
  kv_heads: null
memory: {}
parallel: {}
launcher: {}
seed: 0
output_dir: /project/graph_reasoning
init_from: null
backend: auto
stages:
- fit
- validate
- test
tracking:
  uri: null
  experiment: graph_reasoning/tiny
trainer:
  accelerator: auto
  devices: 1
  num_nodes: 1
  precision: 32-true
  max_epochs: 2
  max_steps: null
  max_time: null
  limit_train_batches: 6
  accumulate_grad_batches: 1
  gradient_clip_val: null
  log_every_n_steps: 2
  activation_checkpointing: false
  compile: false
optimizer:
  lr: 0.001
  weight_decay: 0.0
  betas:
  - 0.9
  - 0.999
  schedule: cosine
  warmup: 0.05
  algorithm: adamw
early_stopping:
  patience: null
  min_delta: 0.0
checkpoint:
  every_n_steps: 500
