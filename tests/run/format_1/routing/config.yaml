format: 1
experiment: routing/tiny
choices:
  task: routing
  data: word_problems
  model: pair
  memory: full
  parallel: single
  launcher: local
task:
  new_tokens: 6
  sentence_tokens: 2
  label_batch: 16
  verifier: mismatch
  verifier_model: sentence-transformers/all-MiniLM-L6-v2
  similarity: 0.8
  recall: 0.5
  threshold: null
  shares: []
data:
  val_share: 0.15
  test_share: 0.2
  train_items: 8
  val_items: 4
  test_items: 2
  split_seed: 0
  prompt_column: prompt
  encoding: utf-8-sig
  batch_size: 8
  eval_batch_size: 16
model:
  small: toy_small
  large: toy
  dtype: auto
  chat_template: false
  width: 8
  blocks: 1
  dropout: 0.1
memory: {}
parallel: {}
launcher: {}
seed: 0
output_dir: /project/routing
init_from: null
backend: auto
stages:
- fit
- validate
- test
tracking:
  uri: null
  experiment: routing/tiny
trainer:
  accelerator: auto
  devices: 1
  num_nodes: 1
  precision: 32-true
  max_epochs: 2
  max_steps: null
  max_time: null
  limit_train_batches: null
  accumulate_grad_batches: 1
  gradient_clip_val: null
  log_every_n_steps: 2
  activation_checkpointing: false
  compile: false
optimizer:
  lr: 0.0003
  weight_decay: 0.0005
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
