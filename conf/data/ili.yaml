defaults: [_literature, _self_]

_target_: lcx.tasks.ltsf.benchmarks.Benchmark
_about_:
  summary: Weekly influenza-like illness in the US, 2002 to 2020
  offers: [time_series]

name: ili  # which published data set to load
