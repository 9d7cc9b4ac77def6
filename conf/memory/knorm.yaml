defaults: [_scoring, _self_]

_target_: lcx.memory.KeyNorm
_about_:
  summary: Keeps the tokens whose keys are shortest
