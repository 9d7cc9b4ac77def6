# @package _global_
# lcx +experiment=video_qa/quick
defaults:
  - override /task: video_qa

_about_:
  summary: SmolVLM-256M finds a brief event in short videos, selecting frames with yes-or-no questions

task:
  threshold: 0.25
  window: 4
  uniform: 1
  segments: 4
  segment_frames: 4
  reply_tokens: 32

model:
  image_size: 256

data:
  seconds: 32
  event_seconds: 2
  val_items: 2
  test_items: 6
