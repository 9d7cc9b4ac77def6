defaults: [_videos, _self_]

_target_: lcx.tasks.video_qa.own.UserVideos
_about_:
  summary: Your own videos, with multiple-choice questions as JSON lines
  offers: [video_questions]

path: ???
answer_column: answer
evidence_column: null
val_share: 0.3
val_items: null
test_items: null
split_seed: 0
