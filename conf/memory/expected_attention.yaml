defaults: [_scoring, _self_]

_target_: lcx.memory.ExpectedAttention
_about_:
  summary: "Expected Attention: keeps what queries like the latest ones would attend to"

window: 512  # the last queries, to which a Gaussian is fitted
sinks: 4
