# @package _global_
# lcx +experiment=longqa/longbench_v2 memory=kvzip
defaults:
  - override /task: longqa
  - override /data: longbench_v2

_about_:
  summary: LongBench v2, cut to 128 thousand tokens, for a GPU

task:
  max_length: 131072
  temperature: 0.1

model:
  name: Qwen/Qwen2.5-7B-Instruct-1M
