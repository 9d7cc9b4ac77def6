# @package _global_
# lcx +experiment=longqa/ruler memory=kvzip
defaults:
  - override /task: longqa

_about_:
  summary: RULER's kinds of task at 4 to 128 thousand tokens, for a GPU

model:
  name: Qwen/Qwen2.5-7B-Instruct-1M

data:
  kinds: [needle, uuid, keys, many_keys, many_uuids, values, queries, tracing, common_words, frequent_words, squad, hotpotqa]
  lengths: [4096, 8192, 16384, 32768, 65536, 131072]
  val_items: 72
  test_items: 1440
