defaults: [_series, _self_]

_target_: lcx.tasks.ltsf.benchmarks.M4Hourly
_about_:
  summary: The 414 hourly series of the M4 Competition; use task.horizon=48
  offers: [time_series]

id_column: id
time_column: step
numbered: true
test_windows: 1
