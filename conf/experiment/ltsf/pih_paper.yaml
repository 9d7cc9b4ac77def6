# @package _global_
# lcx +experiment=ltsf/pih_paper
defaults:
  - override /task: ltsf
  - override /data: etth1
  - override /model: pih

_about_:
  summary: PIH on ETTh1 at horizon 96, with the settings of its authors

task:
  lookback: 1024

model:
  dropout: 0.5
  pieces: 2
  split: block
  beta: 1.0e-4

data:
  batch_size: 128

trainer:
  max_epochs: 25  # their rate shrinks by a tenth in each of 100 epochs; this cosine has about the same sum of rates

optimizer:
  lr: 1.0e-3
