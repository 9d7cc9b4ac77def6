format: 1
experiment: longqa/tiny
choices:
  task: longqa
  data: questions
  model: pretrained
  attention: dense
  memory: full
  parallel: single
  launcher: local
task:
  curve: []
  sees_question: false
  chat_template: true
  max_length: null
  new_tokens: 4
  temperature: 0.0
data:
  tokenizer: model
  encoding: utf-8-sig
  val_share: 0.5
  val_items: null
  test_items: null
  path: /project/longqa-questions/questions.jsonl
  metric: f1
  new_tokens: 64
  batch_size: 32
  eval_batch_size: 1
model:
  name: toy
  revision: null
  dtype: auto
  device_map: null
  trust_remote_code: false
  frozen: true
  lora_rank: null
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
output_dir: /project/longqa-questions
init_from: null
backend: auto
stages:
- fit
- validate
- test
tracking:
  uri: null
  experiment: longqa/tiny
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
