# @package _global_
# lcx +experiment=longqa/equal_bytes memory=kvzip memory.bytes=0.33
defaults:
  - override /task: longqa

_about_:
  summary: SmolLM2-360M looks up eight numbers in each of 6 contexts of 4,096 tokens, in bfloat16

task:
  new_tokens: 7

model:
  name: HuggingFaceTB/SmolLM2-360M-Instruct
  dtype: bfloat16  # as on a GPU. On a CPU that lacks this type, float32 is faster

data:
  lengths: [4096]
  questions: 8
  digits: 5
  val_items: 1
  test_items: 6
