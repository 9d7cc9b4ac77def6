# @package _global_
# lcx -m +experiment=video_qa/events task.method=dynamic_segment,single_step,hierarchical
defaults:
  - video_qa/quick
  - _self_

_about_:
  summary: The quick experiment on more and longer videos; about ten minutes on a core

model:
  dtype: bfloat16

data:
  seconds: 64
  event_seconds: 4
  val_items: 4
  test_items: 24
