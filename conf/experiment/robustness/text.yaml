# @package _global_
# lcx -m +experiment=robustness/text data=trec task.train_length=0,1,4,16
defaults:
  - override /task: robustness
  - override /model: word_classifier
  - override /data: support

_about_:
  summary: A classifier of support messages, trained against adversarial words that are appended to the text

task:
  train_length: 4
  lengths: [1, 2, 4, 8, 16, 32]

trainer:
  max_epochs: 30
  max_steps: 1000

optimizer:
  lr: 1.0e-2
