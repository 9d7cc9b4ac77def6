defaults: [_scoring, _self_]

_target_: lcx.memory.Quantised
_about_:
  summary: "KIVI: keeps every token, quantised to a few bits"

keep: 1.0  # the fraction of tokens to keep; below 1, the oldest are dropped, except the first
bits: 4  # bits for each number of a key or value: 8, 4 or 2; a budget in `bytes` chooses them instead
