# @package _global_
# lcx +experiment=ltsf/etth1 [model=pih]
defaults:
  - override /task: ltsf
  - override /data: etth1

_about_:
  summary: PatchTST on ETTh1 at horizon 96, under the standard protocol

trainer:
  max_epochs: 8

optimizer:
  lr: 5.0e-4
