_target_: lcx.tasks.horizon.tables.Attempts
_about_:
  summary: Your own table of models' attempts at tasks, as METR's JSON lines or as CSV
  offers: [attempts]

path: ???  # the table of attempts, with a row for each
dates_path: null  # a table or YAML file of the models' release dates, in place of `date_column`
encoding: utf-8-sig  # the encoding of text files; utf-8-sig is UTF-8 with or without a byte order mark
model_column: alias  # the column of the model that made the attempt
task_column: task_id  # the column of the task's name
family_column: task_family  # the column of the task's family, a group of related tasks; null makes each task a family
minutes_column: human_minutes  # the column of the minutes that a person needs for the task
score_column: score_binarized  # the column of the attempt's score
date_column: release_date  # the column of each model's release date
threshold: null  # the lowest score that counts as a success; null requires scores of 0 or 1
ignore: [human]  # names of models to skip
test_share: 0.2  # the fraction of the task families that is held out for the test
