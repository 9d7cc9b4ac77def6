format: 1
experiment: diffusion/tiny
choices:
  task: diffusion
  data: digits
  model: mlp
  memory: full
  parallel: single
  launcher: local
task:
  objective: plain
  networks: shared
  beta: 0.1
  peers: 2
  tau: 1.0
  label_dropout: 0.1
  ema: 0.9999
  epoch_images: 32000
  sampler: ddpm
  sampling_steps: 2
  guidance: 0.5
  samples: 4
  val_samples: 2
  fid: false
  classes: null
  count: 2
  top_up: null
data:
  held_out: 3
  imbalance: 0.05
  head: 20
  split_seed: 0
  flip: false
  batch_size: 8
  eval_batch_size: 256
model:
  dim: 16
  layers: 1
  dropout: 0.1
memory: {}
parallel: {}
launcher: {}
seed: 0
output_dir: /project/diffusion-plain
init_from: null
backend: auto
stages:
- fit
- validate
- test
tracking:
  uri: null
  experiment: diffusion/tiny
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
  gradient_clip_val: 1.0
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
