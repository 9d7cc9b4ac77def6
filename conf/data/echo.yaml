defaults: [_control_series, _self_]

_target_: lcx.tasks.ltsf.control.Echo
_about_:
  summary: Generated noise that repeats itself after a long lag, and whose past is partly corrupted
  offers: [time_series]

count: 40  # series
steps: 4000
lag: 1000

season: 1
eval_stride: 32
