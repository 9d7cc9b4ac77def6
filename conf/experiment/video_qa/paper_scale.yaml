# @package _global_
# lcx +experiment=video_qa/paper_scale data.path=lvbench.jsonl
defaults:
  - override /task: video_qa
  - override /data: videos

_about_:
  summary: Select 120 frames from 12 segments of 64 as in the paper, with Idefics3-8B instead of Gemini; for a GPU

task:
  selector: json
  window: 120
  uniform: 56  # the best in the paper's ablation on LVBench
  segments: 12
  segment_frames: 64
  reply_tokens: 512
  keep_features: false  # they would take more than a gigabyte for each video

model:
  name: HuggingFaceM4/Idefics3-8B-Llama3
