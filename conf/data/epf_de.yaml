defaults: [_series, _self_]

_target_: lcx.tasks.ltsf.benchmarks.Benchmark
_about_:
  summary: Day-ahead electricity prices in Germany, with two covariates; use task.horizon=24
  offers: [time_series]

name: epf_de
targets: [OT]
known: [Wind power forecast, Ampirion zonal load forecast]
test_windows: 20
