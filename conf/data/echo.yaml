defaults: [_control_series, _self_]

_target_: lcx.tasks.ltsf.control.Echo
_about_:
  summary: Generated noise that repeats itself after a long lag, and whose past is partly corrupted
  offers: [time_series]

count: 40  # the number of series
steps: 4000  # the length of each series
lag: 1000  # the steps after which a value comes back

season: 1  # the series have no cycle
eval_stride: 32  # the steps between scored windows
