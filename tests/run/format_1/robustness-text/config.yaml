format: 1
experiment: robustness/text
choices:
  task: robustness
  data: support
  model: word_classifier
  memory: full
  parallel: single
  launcher: local
task:
  train_length: 2
  lengths:
  - 2
data:
  classes: null
  val_share: 0.15
  test_share: 0.3
  val_items: 128
  test_items: 512
  split_seed: 0
  text_column: text
  encoding: utf-8-sig
  batch_size: 32
  eval_batch_size: 1024
model:
  dim: 4
  buckets: 256
memory: {}
parallel: {}
launcher: {}
seed: 0
output_dir: /project/robustness-text
init_from: null
backend: auto
stages:
- fit
- validate
- test
tracking:
  uri: null
  experiment: robustness/text
trainer:
  accelerator: auto
  devices: 1
  num_nodes: 1
  precision: 32-true
  max_epochs: 2
  max_steps: 1000
  max_time: null
  limit_train_batches: null
  accumulate_grad_batches: 1
  gradient_clip_val: null
  log_every_n_steps: 20
  activation_checkpointing: false
  compile: false
optimizer:
  lr: 0.01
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
