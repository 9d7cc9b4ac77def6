format: 1
experiment: nash/tiny
choices:
  task: nash
  data: gaussians
  model: random_features
  memory: full
  parallel: single
  launcher: local
task:
  beta: 0.1
  betas: []
  iterations: 20
  rate: 0.5
  count: 5
data:
  offsets:
  - 0.5
  counts:
  - 36
  - 14
  deviation: 1.0
  draws: 9
  eval_samples: 10
  batch_size: 32
  eval_batch_size: 64
model:
  features: 4
memory: {}
parallel: {}
launcher: {}
seed: 0
output_dir: /project/nash
init_from: null
backend: auto
stages:
- fit
- validate
- test
tracking:
  uri: null
  experiment: nash/tiny
trainer:
  accelerator: auto
  devices: 1
  num_nodes: 1
  precision: 32-true
  max_epochs: 10
  max_steps: null
  max_time: null
  limit_train_batches: null
  accumulate_grad_batches: 1
  gradient_clip_val: null
  log_every_n_steps: 20
  activation_checkpointing: false
  compile: false
early_stopping:
  patience: null
  min_delta: 0.0
checkpoint:
  every_n_steps: 500
