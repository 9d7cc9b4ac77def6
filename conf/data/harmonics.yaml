defaults: [_control_series, _self_]

_target_: lcx.tasks.ltsf.control.Harmonics
_about_:
  summary: Generated periodic series, whose past is partly corrupted
  offers: [time_series]

count: 300  # series
steps: 512

season: 64
eval_stride: 16
