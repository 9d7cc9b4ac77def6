format: 1
experiment: horizon/tiny
choices:
  task: horizon
  data: simulated_attempts
  model: logistic
  memory: full
  parallel: single
  launcher: local
task:
  weighting: sqrt_family
  draws: 20
  since: null
  until: null
  extrapolate: false
data:
  models: 3
  days_apart: 400
  doubling_days: 200.0
  families: 10
  tasks: 4
  runs: 8
  family_spread: 1.0
  attempts_seed: 0
  batch_size: 32
  eval_batch_size: 64
model:
  penalty: 1.0e-05
memory: {}
parallel: {}
launcher: {}
seed: 0
output_dir: /project/horizon
init_from: null
backend: auto
stages:
- fit
- validate
- test
tracking:
  uri: null
  experiment: horizon/tiny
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
