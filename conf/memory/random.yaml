defaults: [_scoring, _self_]

_target_: lcx.memory.Random
_about_:
  summary: Keeps the first tokens and a random sample of the others, as a baseline

sinks: 4  # initial tokens that are always kept, within the budget
draw: 0  # the seed of the random sample of tokens
