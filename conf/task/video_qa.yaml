# @package _global_
defaults:
  - override /model: vision_language
  - override /data: brief_events

task:
  _target_: lcx.tasks.video_qa.task.VideoQA
  _about_:
    summary: Questions on long videos, answered from the frames that the model itself selects
    needs:
      vision_language: it shows a model pictures
      video_questions: it asks about videos
    frozen: true
    protocol: []  # the data's hash covers the questions that are scored

  method: dynamic_segment  # or single_step, hierarchical, uniform
  selector: yes_no  # or the paper's json, which a model as small as the default cannot write
  frame_rate: 1.0  # a second
  window: 8  # frames in the answering call
  uniform: 2  # of them are spread evenly, whatever is selected

  segments: 8
  segment_frames: 8
  neighbours: 1  # on each side, in a hierarchical round
  rounds: 3

  reply_tokens: 256  # in a JSON reply, at most
  max_parse_failures: 0.5  # a run fails if a larger share of its JSON replies does not parse
  threshold: auto  # the chance of yes that selects a frame; auto is the mean over the frames that are judged together
  shuffle_options: true  # by the seed
  keep_features: true  # in the user's cache

data:
  eval_batch_size: 1
