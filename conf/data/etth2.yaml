defaults: [_literature, _self_]

_target_: lcx.tasks.ltsf.benchmarks.Benchmark
_about_:
  summary: ETTh2, hourly load and oil temperature of an electricity transformer
  offers: [time_series]

name: etth2  # which published data set to load
split: [8640, 2880, 2880]  # rows for training, validation and the test
