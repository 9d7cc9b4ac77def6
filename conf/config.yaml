# Every key here can be set on the command line. docs/reference/configuration.md explains them.
defaults:
  - _self_
  - model: null
  - data: null
  - attention: dense
  - memory: full
  - parallel: single
  - launcher: local
  - task: ltsf  # last, since a task picks its own default model and data

seed: 0
output_dir: null
init_from: null
backend: auto
stages: [fit, validate, test]

tracking:
  uri: null
  experiment: null
  name: null

data:
  batch_size: 32
  eval_batch_size: 64

trainer:
  accelerator: auto
  devices: 1
  num_nodes: 1
  precision: auto
  deterministic: true
  max_epochs: 10
  max_steps: null
  max_time: null
  limit_train_batches: null
  accumulate_grad_batches: 1
  gradient_clip_val: null
  log_every_n_steps: 20
  activation_checkpointing: false
  compile: false

optimizer:
  algorithm: adamw
  lr: 1.0e-3
  weight_decay: 0.0
  betas: [0.9, 0.999]
  schedule: cosine
  warmup: 0.05

early_stopping:
  patience: null
  min_delta: 0.0

checkpoint:
  every_n_steps: 500

callbacks: {}  # Lightning callbacks by name, each with a _target_ and its arguments
scorers: {}  # the same for metrics of your own
