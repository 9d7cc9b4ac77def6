defaults: [_literature, _self_]

_target_: lcx.tasks.ltsf.benchmarks.Benchmark
_about_:
  summary: ETTm1, the same transformer as ETTh1 every 15 minutes
  offers: [time_series]

name: ettm1  # which published data set to load
split: [34560, 11520, 11520]  # rows for training, validation and the test
