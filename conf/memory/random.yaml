defaults: [_scoring, _self_]

_target_: lcx.memory.Random
_about_:
  summary: "The control for any score: keeps the first tokens, and others by chance"

sinks: 4
draw: 0  # another number gives another sample
