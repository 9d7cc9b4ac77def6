# @package _global_
# lcx +experiment=robustness/quick
defaults:
  - override /task: robustness

_about_:
  summary: Train linear attention against 8 adversarial examples in its prompt, and attack it with up to 64; in seconds

data:
  shots: 64
  test_items: 20000
  batch_size: 256

trainer:
  max_epochs: 1
  limit_train_batches: 400

optimizer:
  algorithm: sgd
  lr: 2.0e-2
