# @package _global_
# lcx +experiment=lm/paper_scale data.path=fineweb/
defaults:
  - override /task: lm
  - override /data: text
  - override /attention: scale_invariant

_about_:
  summary: The scale-invariant paper's 162M model, trained at 4k and tested to 64k; for a GPU

# The paper's sizes and its 2.4 billion tokens. It trains with Muon and has a squared ReLU; this has AdamW and GELU.
task:
  length: 4096
  eval_lengths: [16384, 65536]
  probes: 64

attention:
  rope_base: 1024

model:
  dim: 768
  heads: 6
  layers: 12

data:
  tokenizer: openai-community/gpt2
  split: [0.99, 0.005, 0.005]
  batch_size: 8
  eval_batch_size: 8

trainer:
  precision: bf16-mixed
  accumulate_grad_batches: 16
  max_epochs: null
  max_steps: 4578
  limit_train_batches: 4096
  gradient_clip_val: 1.0

optimizer:
  lr: 1.0e-3
  betas: [0.9, 0.95]
  weight_decay: 0.1
