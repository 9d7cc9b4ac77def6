# @package _global_
# lcx +experiment=lm/pretrained [model.frozen=true]
defaults:
  - override /task: lm
  - override /model: pretrained

_about_:
  summary: Fine-tune SmolLM2-135M for a few steps, and test it at four times the length

task:
  length: 256
  eval_lengths: [1024]
  probes: 4

data:
  batch_size: 2
  eval_batch_size: 4
  eval_tokens: 2048

trainer:
  max_epochs: 1
  max_steps: 20
  gradient_clip_val: 1.0

optimizer:
  lr: 1.0e-4
