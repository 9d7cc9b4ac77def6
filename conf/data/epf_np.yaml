defaults: [_series, _self_]

_target_: lcx.tasks.ltsf.benchmarks.Benchmark
_about_:
  summary: Day-ahead electricity prices in Nord Pool, with two covariates; use task.horizon=24
  offers: [time_series]

name: epf_np
targets: [OT]
known: [Grid load forecast, Wind power forecast]
test_windows: 20
