defaults: [_series, _self_]

_target_: lcx.tasks.ltsf.benchmarks.Benchmark
_about_:
  summary: Day-ahead electricity prices in Belgium, with two covariates; use task.horizon=24
  offers: [time_series]

name: epf_be
targets: [OT]
known: [Generation forecast, System load forecast]
test_windows: 20
