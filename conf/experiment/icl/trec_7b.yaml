# @package _global_
# lcx +experiment=icl/trec_7b
defaults:
  - override /task: icl
  - override /data: trec

_about_:
  summary: Search for the best order of 150 TREC questions in the prompt of Zephyr-7B, as in HIDO's paper; for a GPU

task:
  method: hido
  shots: 150
  rounds: 4
  candidates: 24
  probes: 128
  pack: 8192

model:
  name: HuggingFaceH4/zephyr-7b-beta
