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

  method: dynamic_segment  # how candidate frames are found: dynamic_segment, single_step, hierarchical or uniform
  selector: yes_no  # how the model selects frames: yes_no for each, or the paper's json list, which needs a large model
  frame_rate: 1.0  # frames that are sampled from each second of video
  window: 8  # the most frames from which the model answers
  uniform: 2  # how many of the `window` frames are evenly spaced instead of selected

  segments: 8  # equal parts into which method=dynamic_segment cuts the video
  segment_frames: 8  # candidate frames in each segment
  neighbours: 1  # frames that method=hierarchical adds on each side of a selected frame in a round
  rounds: 3  # the most rounds of method=hierarchical

  reply_tokens: 256  # the most tokens in a reply under selector=json
  max_parse_failures: 0.5  # the run fails if a larger fraction of its JSON replies does not parse
  threshold: auto  # the probability of yes that selects a frame; auto is the mean over the frames examined together
  shuffle_options: true  # whether the seed shuffles each question's options
  keep_features: true  # whether the frames' features stay cached on disk after each question

data:
  eval_batch_size: 1  # questions in an evaluation batch
