# @package _global_
# lcx +experiment=routing/tiny
defaults:
  - override /task: routing

_about_:
  summary: Two toy models that need no download, as a smoke test

task:
  new_tokens: 6
  sentence_tokens: 2
  verifier: mismatch
  recall: 0.5
  shares: []

model:
  small: toy_small
  large: toy
  chat_template: false
  width: 8
  blocks: 1

data:
  train_items: 8
  val_items: 4
  test_items: 2
  batch_size: 8

trainer:
  max_epochs: 2
  log_every_n_steps: 2
