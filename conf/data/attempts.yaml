_target_: lcx.tasks.horizon.tables.Attempts
_about_:
  summary: Your own table of models' attempts at tasks, as METR's JSON lines or as CSV
  offers: [attempts]

path: ???
dates_path: null
encoding: utf-8-sig
model_column: alias
task_column: task_id
family_column: task_family  # null makes each task a family
minutes_column: human_minutes
score_column: score_binarized
date_column: release_date
threshold: null
ignore: [human]
test_share: 0.2  # of the families, which validation never sees
