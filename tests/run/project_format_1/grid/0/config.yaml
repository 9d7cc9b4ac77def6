format: 1
experiment: ltsf/tiny
choices:
  task: ltsf
  data: weather
  model: dlinear
  memory: full
  parallel: single
  launcher: local
task:
  lookback: 48
  horizon: 12
  loss: mse
  interval: 0.9
data:
  split:
  - 0.7
  - 0.1
  - 0.2
  season: null
  eval_stride: 23
  columns_as_series: false
  time_column: null
  id_column: null
  targets: null
  sheet: null
  encoding: utf-8-sig
  decimal: null
  dayfirst: null
  timezone: null
  frequency: null
  duplicates: error
  missing: error
  batch_size: 8
  eval_batch_size: 64
model:
  average_over: 25
memory: {}
parallel: {}
launcher: {}
seed: 0
output_dir: /study/grid/0
init_from: null
backend: auto
stages:
- fit
- validate
tracking:
  uri: sqlite:////study/mlruns/mlflow.db
  experiment: ltsf/tiny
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
