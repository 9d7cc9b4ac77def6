# @package _global_
# lcx +experiment=longqa/quick memory=kvzip
defaults:
  - override /task: longqa

_about_:
  summary: SmolLM2-135M looks up numbers in 512 tokens of prose, in about a minute on two cores

task:
  new_tokens: 7

model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct

data:
  lengths: [512]
  digits: 5
  val_items: 1
  test_items: 6
