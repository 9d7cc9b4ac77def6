defaults: [_scoring, _self_]

_target_: lcx.memory.Random
_about_:
  summary: Keeps the first tokens and a random sample of the others, as a baseline

sinks: 4
draw: 0  # another number gives another sample
