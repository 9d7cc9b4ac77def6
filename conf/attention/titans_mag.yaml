defaults: [_titans, _self_]

_target_: lcx.attention.titans.mag.MemoryAsGate
_about_:
  summary: Titans, with the memory as a gate on window attention
  offers: [causal, decoding, constant_state]

window: auto  # the attention window in tokens; auto is a quarter of the training length
