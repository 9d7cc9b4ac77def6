defaults: [_scoring, _self_]

_target_: lcx.memory.ExpectedAttention
_about_:
  summary: "Expected Attention: keeps the tokens that future queries are expected to attend to"

window: 512  # the last queries, to which a Gaussian is fitted
sinks: 4
