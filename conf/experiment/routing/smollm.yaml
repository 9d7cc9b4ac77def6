# @package _global_
# lcx +experiment=routing/smollm
defaults:
  - override /task: routing

_about_:
  summary: Trained, entropy-based and random routing between SmolLM2-135M and 360M; half an hour on a core

task:
  new_tokens: 48
  sentence_tokens: 24
  recall: 0.8

model:
  dtype: bfloat16

data:
  val_items: 48
  test_items: 48
