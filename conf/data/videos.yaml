defaults: [_videos, _self_]

_target_: lcx.tasks.video_qa.own.UserVideos
_about_:
  summary: Your own videos, with multiple-choice questions as JSON lines
  offers: [video_questions]

path: ???  # the file of questions, which names the videos
answer_column: answer  # the column of the correct option's text or letter
evidence_column: null  # the column of the seconds in which the answer is visible, as [start, end], if there is one
val_share: 0.3  # the fraction of the questions for validation; the rest form the test set
val_items: null  # the most validation questions; null uses all
test_items: null  # the most test questions; null uses all
split_seed: 0  # the seed that assigns items to the splits, which the run's seed does not affect
