defaults: [_budget, _self_]

_target_: lcx.memory.Oracle
_about_:
  summary: Reads the tokens that full attention weighs most, as a yardstick
