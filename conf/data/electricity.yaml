defaults: [_literature, _self_]

_target_: lcx.tasks.ltsf.benchmarks.Benchmark
_about_:
  summary: Hourly electricity use of 321 clients
  offers: [time_series]

name: electricity
columns_as_series: true
