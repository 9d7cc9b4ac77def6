# @package _global_
# lcx +experiment=video_qa/tiny
defaults:
  - override /task: video_qa

_about_:
  summary: Short videos and a toy model that needs no download, as a smoke test

task:
  window: 3
  uniform: 1
  segments: 2
  segment_frames: 2
  reply_tokens: 2

model:
  name: toy

data:
  seconds: 12
  event_seconds: 2
  val_items: 2
  test_items: 3
