defaults: [_titans, _self_]

_target_: lcx.attention.titans.mag.MemoryAsGate
_about_:
  summary: Titans, with the memory as a gate on window attention
  offers: [causal, decoding, constant_state]

window: auto
