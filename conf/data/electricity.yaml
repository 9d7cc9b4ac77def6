defaults: [_literature, _self_]

_target_: lcx.tasks.ltsf.benchmarks.Benchmark
_about_:
  summary: Hourly electricity use of 321 clients
  offers: [time_series]

name: electricity  # which published data set to load
columns_as_series: true  # whether each column is a separate series, instead of a channel of one sample
