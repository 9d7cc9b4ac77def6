# @package _global_
# lcx -m +experiment=icl/trec task.method=hido,random,global_entropy,local_entropy,pdo seed=0,1,2
defaults:
  - override /task: icl
  - override /data: trec

_about_:
  summary: Search for the best order of 50 TREC questions in SmolLM2-135M's prompt

task:
  method: hido

data:
  test_items: 256
