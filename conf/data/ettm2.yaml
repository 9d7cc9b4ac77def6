defaults: [_literature, _self_]

_target_: lcx.tasks.ltsf.benchmarks.Benchmark
_about_:
  summary: ETTm2, the same transformer as ETTh2 every 15 minutes
  offers: [time_series]

name: ettm2  # which published data set to load
split: [34560, 11520, 11520]  # rows for training, validation and the test
