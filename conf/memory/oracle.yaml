defaults: [_budget, _self_]

_target_: lcx.memory.Oracle
_about_:
  summary: Reads only the tokens that full attention weighs most; a reference that saves no memory
