format: 1
experiment: video_qa/tiny
choices:
  task: video_qa
  data: brief_events
  model: vision_language
  memory: full
  parallel: single
  launcher: local
task:
  method: dynamic_segment
  selector: json
  frame_rate: 1.0
  window: 3
  uniform: 1
  segments: 2
  segment_frames: 2
  neighbours: 1
  rounds: 3
  reply_tokens: 2
  threshold: 0.5
  shuffle_options: true
  keep_features: true
data:
  video_column: video
  question_column: question
  options_column: options
  encoding: utf-8-sig
  seconds: 12
  event_seconds: 2
  val_items: 2
  test_items: 3
  batch_size: 32
  eval_batch_size: 1
model:
  name: toy
  revision: null
  dtype: auto
  image_size: null
memory: {}
parallel: {}
launcher: {}
seed: 0
output_dir: /project/video_qa
init_from: null
backend: auto
stages:
- fit
- validate
- test
tracking:
  uri: null
  experiment: video_qa/tiny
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
