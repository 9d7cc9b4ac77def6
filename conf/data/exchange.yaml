defaults: [_literature, _self_]

_target_: lcx.tasks.ltsf.benchmarks.Exchange
_about_:
  summary: Daily exchange rates of 8 currencies
  offers: [time_series]
