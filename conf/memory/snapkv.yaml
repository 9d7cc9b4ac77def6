defaults: [_scoring, _self_]

_target_: lcx.memory.SnapKV
_about_:
  summary: "SnapKV: keeps what the context's last tokens attend to"

window: 32  # the context's last tokens, whose attention scores the others
neighbours: 3  # tokens on each side over which a token's score is pooled
pooling: max  # how neighbours' scores are pooled: max or mean
