# @package _global_
# lcx +experiment=icl/auto data=labelled data.path=tickets.csv
defaults:
  - override /task: icl

_about_:
  summary: The recommended way to classify your own texts, in about two minutes

task:
  method: auto

trainer:
  max_time: 120
