defaults: [_series, _self_]

_target_: lcx.tasks.ltsf.benchmarks.Benchmark
_about_:
  summary: Day-ahead electricity prices in Belgium, with two covariates; use task.horizon=24
  offers: [time_series]

name: epf_be  # which published data set to load
targets: [OT]  # the columns to forecast
known: [Generation forecast, System load forecast]  # covariate columns that are known in advance
test_windows: 20  # horizons at the end of each series that form the test set, with one forecast each
