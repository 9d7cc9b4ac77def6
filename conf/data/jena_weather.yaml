defaults: [_literature, _self_]

_target_: lcx.tasks.ltsf.benchmarks.Benchmark
_about_:
  summary: The forecasting papers' Weather, 21 columns every 10 minutes in Jena
  offers: [time_series]

name: jena_weather  # which published data set to load
duplicates: first  # what to do with repeated timestamps: error, first, last, mean or sum
missing: mask  # what to do with missing target values: error, mask (leave out), fill (repeat the last) or zero
