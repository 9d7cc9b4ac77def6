defaults: [_evicting, _self_]

_target_: lcx.memory.Streaming
_about_:
  summary: "StreamingLLM: keeps the first tokens and the latest"

sinks: 4  # initial tokens that are always kept, within the budget
