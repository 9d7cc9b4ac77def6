# @package _global_
# lcx -m +experiment=icl/control task.method=random,global_entropy,hido seed=0,1,2,3,4
defaults:
  - override /task: icl
  - override /model: planted_order
  - override /data: topics

_about_:
  summary: HIDO's positive control, in which the best order of the prompt's examples is known

task:
  method: hido
  shots: 12
  calibration_rows: 0
  embedder: tfidf
  rounds: 8
  probes: 64
