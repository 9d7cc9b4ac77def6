format: 1
experiment: regression/tiny
choices:
  task: regression
  data: linear_prompts
  model: selective
  memory: full
  parallel: single
  launcher: local
task: {}
data:
  dim: 2
  shots: 11
  variances: null
  train_items: 1000000
  val_items: 9
  test_items: 20
  batch_size: 4
  eval_batch_size: 1024
model:
  state: 4
memory: {}
parallel: {}
launcher: {}
seed: 0
output_dir: /project/regression
init_from: null
backend: auto
stages:
- fit
- validate
- test
tracking:
  uri: null
  experiment: regression/tiny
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
