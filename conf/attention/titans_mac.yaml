defaults: [_titans, _self_]

_target_: lcx.attention.titans.mac.MemoryAsContext
_about_:
  summary: Titans, with the memory as context for attention over segments
  offers: [causal, decoding, constant_state]

window: auto  # tokens in a segment, a multiple of `chunk`; auto is a quarter of the training length
gain: 0.1  # a factor on attention's output, so that it does not drown the memory's
