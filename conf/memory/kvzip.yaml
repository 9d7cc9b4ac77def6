defaults: [_scoring, _self_]

_target_: lcx.memory.KVzip
_about_:
  summary: "KVzip: evicts what the model does not need in order to repeat its context"

chunk: 2000  # the most tokens of the context that the model repeats in one pass
ranking: global  # which entries compete for the budget: global, per_layer, per_head or whole_heads
prefix: within  # whether the protected first tokens count within the budget, or are kept beside it
