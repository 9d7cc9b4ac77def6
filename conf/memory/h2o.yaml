defaults: [_evicting, _self_]

_target_: lcx.memory.H2O
_about_:
  summary: "H2O: keeps the latest tokens, and those that have had the most attention"

recent_share: 0.5  # the fraction of the budget that goes to the latest tokens
