format: 1
experiment: icl/tiny
choices:
  task: icl
  data: support
  model: pretrained
  attention: dense
  memory: full
  parallel: single
  launcher: local
task:
  method: random
  shots: 6
  balanced: true
  random_orders: 3
  clusters: 2
  clustering: kmeans
  embedder: tfidf
  rounds: 1
  candidates: 1
  keep: 1
  shuffled_share: 0.1
  search_within: true
  search_between: true
  probes: 2
  probe_source: training
  temperature: 1.0
  tau: 0.0
  epvi: entropy
  pack: 1024
data:
  template: 'Message: {text}\nTopic: {label}\n\n'
  classes: null
  label_words: null
  val_share: 0.15
  test_share: 0.3
  val_items: 8
  test_items: 8
  split_seed: 0
  text_column: text
  encoding: utf-8-sig
  batch_size: 32
  eval_batch_size: 1
model:
  name: toy
  revision: null
  dtype: auto
  device_map: null
  trust_remote_code: false
  chat_template: false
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
output_dir: /project/icl-random
init_from: null
backend: auto
stages:
- fit
- validate
- test
tracking:
  uri: null
  experiment: icl/tiny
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
