defaults: [_control_series, _self_]

_target_: lcx.tasks.ltsf.control.Harmonics
_about_:
  summary: Generated periodic series, whose past is partly corrupted
  offers: [time_series]

count: 300  # the number of series
steps: 512  # the length of each series

season: 64  # the period of the series, in steps
eval_stride: 16  # the steps between scored windows
