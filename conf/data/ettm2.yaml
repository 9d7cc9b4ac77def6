defaults: [_literature, _self_]

_target_: lcx.tasks.ltsf.benchmarks.Benchmark
_about_:
  summary: ETTm2, the same transformer as ETTh2 every 15 minutes
  offers: [time_series]

name: ettm2
split: [34560, 11520, 11520]
