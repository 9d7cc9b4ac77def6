defaults: [_videos, _self_]

_target_: lcx.tasks.video_qa.generated.BriefEvents
_about_:
  summary: Generated videos, in which a coloured circle shows for a few seconds
  offers: [video_questions]

seconds: 256  # the length of a video in seconds
event_seconds: 4  # seconds for which the circle shows
val_items: 16  # videos for validation, each with one question
test_items: 48  # videos for the test, each with one question
