defaults: [_series, _self_]

_target_: lcx.tasks.ltsf.benchmarks.M4Hourly
_about_:
  summary: The 414 hourly series of the M4 Competition; use task.horizon=48
  offers: [time_series]

id_column: id  # the column that names each row's series
time_column: step  # the column of time steps
numbered: true  # whether the time column holds step numbers instead of dates
test_windows: 1  # horizons at the end of each series that form the test set, with one forecast each
