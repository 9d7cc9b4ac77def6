defaults: [_videos, _self_]

_target_: lcx.tasks.video_qa.generated.BriefEvents
_about_:
  summary: Generated videos, in which a coloured circle shows for a few seconds
  offers: [video_questions]

seconds: 256
event_seconds: 4
val_items: 16
test_items: 48
