defaults: [_literature, _self_]

_target_: lcx.tasks.ltsf.benchmarks.Benchmark
_about_:
  summary: The forecasting papers' Weather, 21 columns every 10 minutes in Jena
  offers: [time_series]

name: jena_weather
duplicates: first
missing: mask
