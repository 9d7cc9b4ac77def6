_target_: lcx.tasks.horizon.tables.Horizons
_about_:
  summary: A table of models with their release dates and horizons
  offers: [attempts]

path: ???  # the table of horizons, with a row for each model
encoding: utf-8-sig  # the encoding of text files; utf-8-sig is UTF-8 with or without a byte order mark
model_column: model  # the column of model names
minutes_column: p50_minutes  # the column of each model's 50% time horizon, in minutes
date_column: release_date  # the column of each model's release date
ignore: [human]  # names of models to skip
