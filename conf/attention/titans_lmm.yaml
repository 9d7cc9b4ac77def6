defaults: [_titans, _self_]

_target_: lcx.attention.titans.lmm.MemoryAlone
_about_:
  summary: Titans' neural memory, with no attention
  offers: [causal, decoding, constant_state]
