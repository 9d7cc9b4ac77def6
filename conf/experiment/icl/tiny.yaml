# @package _global_
# lcx +experiment=icl/tiny
defaults:
  - override /task: icl

_about_:
  summary: A short search with a toy model that needs no download, as a smoke test

task:
  method: hido
  shots: 6
  calibration_rows: 4
  skip_labels: false
  random_orders: 3
  clusters: 2
  embedder: toy
  rounds: 1
  candidates: 1
  keep: 1
  probes: 2
  probe_source: training

model:
  name: toy

data:
  val_items: 8
  test_items: 8
