defaults: [_scoring, _self_]

_target_: lcx.memory.SnapKV
_about_:
  summary: "SnapKV: keeps what the context's last tokens attend to"

window: 32
neighbours: 3  # pooled on each side
pooling: max  # or mean
