# @package _global_
# lcx +experiment=longqa/policies memory=kvzip
defaults:
  - override /task: longqa

_about_:
  summary: A memory policy at two cache sizes, on 20 contexts of 1,024 tokens; 5 to 25 minutes on a core

task:
  curve: [0.1]
  new_tokens: 7

model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct

data:
  digits: 5
  val_items: 1
