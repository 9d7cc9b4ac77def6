defaults: [_scoring, _self_]

_target_: lcx.memory.KVzip
_about_:
  summary: "KVzip: evicts what the model does not need in order to repeat its context"

chunk: 2000
ranking: global  # or per_layer, per_head, whole_heads
prefix: within  # or beside: whether the protected prefix counts towards the budget
