# @package _global_
# lcx +experiment=routing/quick
defaults:
  - override /task: routing

_about_:
  summary: Train a router between SmolLM2-135M and 360M on a thousand labelled tokens from word problems

task:
  new_tokens: 48
  sentence_tokens: 8
  label_batch: 8
  recall: 0.8
  shares: [0.1]

data:
  train_items: 16
  val_items: 8
  test_items: 8
  batch_size: 64
