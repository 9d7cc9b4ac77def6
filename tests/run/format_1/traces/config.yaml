format: 1
experiment: traces/tiny
choices:
  task: traces
  data: traces
  model: row_predictor
  memory: full
  parallel: single
  launcher: local
task:
  objective: cross_entropy
  keep: 0.15
data:
  name: toy
  revision: null
  path: null
  encoding: utf-8-sig
  field: text
  length: 64
  passages:
  - 2
  - 1
  - 1
  rows: 4
  history: 3
  block: 4
  margin: 4
  batch_size: 8
  eval_batch_size: 512
model:
  gain: 100.0
memory: {}
parallel: {}
launcher: {}
seed: 0
output_dir: /project/traces
init_from: null
backend: auto
stages:
- fit
- validate
- test
tracking:
  uri: null
  experiment: traces/tiny
trainer:
  accelerator: auto
  devices: 1
  num_nodes: 1
  precision: 32-true
  max_epochs: 3
  max_steps: null
  max_time: null
  limit_train_batches: 7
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
