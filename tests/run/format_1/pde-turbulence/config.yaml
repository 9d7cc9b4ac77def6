format: 1
experiment: pde/tiny
choices:
  task: pde
  data: turbulence
  model: unet
  attention: dense
  memory: full
  parallel: single
  launcher: local
task:
  horizon: 2
  leads:
  - 1
  - 10
  - 25
  - 50
  - 100
  rollouts: 3
  long_steps: 3
  long_rollouts: 1
  long_splits:
  - test
  together: 2
  start_up: 0.075
  pushforward: 0
  ema: 0.9995
  steps: 3
data:
  split:
  - 0.8
  - 0.1
  - 0.1
  frame_stride: 1
  crop: null
  coarsen: 1
  axes: null
  fields: null
  reynolds: 100.0
  drag: 0.1
  beta: 0.0
  forcing:
  - 0
  - 4
  solver_grid: 16
  dt: 0.05
  spin_up: 1.0
  flow_seed: 0
  grid: 8
  spacing: 0.1
  count: 5
  frames: 12
  unit: 4.0
  batch_size: 4
  eval_batch_size: 1
model:
  levels: 3
  ratios:
  - 2
  - 4
  - 8
  history: 1
  residual: true
  widths:
  - 4
  - 8
  blocks: 1
  modes: 96
  heads: 2
  layers: 2
  dropout: 0.1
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
output_dir: /project/pde-turbulence
init_from: null
backend: auto
stages:
- fit
- validate
- test
tracking:
  uri: null
  experiment: pde/tiny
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
