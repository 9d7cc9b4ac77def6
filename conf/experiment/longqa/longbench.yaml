# @package _global_
# lcx +experiment=longqa/longbench memory=kvzip
defaults:
  - override /task: longqa
  - override /data: longbench

_about_:
  summary: LongBench, for a GPU

task:
  max_length: 32768

model:
  name: Qwen/Qwen2.5-7B-Instruct-1M
