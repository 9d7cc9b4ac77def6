defaults: [_scoring, _self_]

_target_: lcx.memory.Quantised
_about_:
  summary: "KIVI: keeps every token, quantised to a few bits"

keep: 1.0
bits: 4  # or 8, 2. A budget in bytes chooses them
