defaults: [_scoring, _self_]

_target_: lcx.memory.ExpectedAttention
_about_:
  summary: "Expected Attention: keeps the tokens that future queries are expected to attend to"

window: 512  # the context's last queries, to which a Gaussian model of future queries is fitted
sinks: 4  # initial tokens that are always kept, within the budget
