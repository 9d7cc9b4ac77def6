format: 1
experiment: lm/tiny
choices:
  task: lm
  data: pydoc
  model: decoder
  attention: dense
  memory: full
  parallel: single
  launcher: local
task:
  length: 32
  eval_lengths:
  - 80
  probes: 9
  new_tokens: 20
  temperature: 0.0
data:
  tokenizer: bytes
  split:
  - 0.9
  - 0.05
  - 0.05
  eval_tokens: 640
  encoding: utf-8-sig
  field: text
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
output_dir: /project/lm
init_from: null
backend: auto
stages:
- fit
- validate
- test
tracking:
  uri: null
  experiment: lm/tiny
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
