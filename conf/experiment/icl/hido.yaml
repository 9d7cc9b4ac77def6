# @package _global_
# lcx -m +experiment=icl/hido data=trec,sst5 task.method=hido,global_entropy,pdo,random seed=0,1,2,3,4
defaults:
  - override /task: icl
  - override /data: trec

_about_:
  summary: A short HIDO search for the best order of 50 examples in SmolLM2-135M's prompt

task:
  method: hido
  shots: 50
  random_orders: 0
  clusters: 2
  rounds: 1
  candidates: 4
  keep: 1
  probes: 24

data:
  val_items: 8  # nothing is chosen on them
  test_items: 200
