_target_: lcx.tasks.horizon.tables.Horizons
_about_:
  summary: A table of models with their release dates and horizons
  offers: [attempts]

path: ???
encoding: utf-8-sig
model_column: model
minutes_column: p50_minutes
date_column: release_date
ignore: [human]
