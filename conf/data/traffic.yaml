defaults: [_literature, _self_]

_target_: lcx.tasks.ltsf.benchmarks.Benchmark
_about_:
  summary: Hourly occupancy of 862 road sensors
  offers: [time_series]

name: traffic  # which published data set to load
columns_as_series: true  # whether each column is a separate series, instead of a channel of one sample
