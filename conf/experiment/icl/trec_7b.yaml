# @package _global_
# lcx +experiment=icl/trec_7b
defaults:
  - override /task: icl
  - override /data: trec

_about_:
  summary: 150 TREC questions in the best order for Zephyr-7B, one of the paper's models; for a GPU

task:
  method: hido
  shots: 150
  rounds: 4
  candidates: 24
  probes: 128
  pack: 8192

model:
  name: HuggingFaceH4/zephyr-7b-beta
