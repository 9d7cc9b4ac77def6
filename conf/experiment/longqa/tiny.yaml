# @package _global_
# lcx +experiment=longqa/tiny
defaults:
  - override /task: longqa

_about_:
  summary: Two short contexts and a toy model that needs no download, as a smoke test

task:
  new_tokens: 4

model:
  name: toy

data:
  lengths: [128, 200]
  questions: 2
  digits: 3
  val_items: 1
  test_items: 2
