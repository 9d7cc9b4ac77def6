defaults: [_titans, _self_]

_target_: lcx.attention.titans.mal.MemoryAsLayer
_about_:
  summary: Titans, with the memory as a layer before window attention
  offers: [causal, decoding, constant_state]

window: auto  # the attention window in tokens; auto is a quarter of the training length
gain: 0.1  # a factor on attention's output, so that it does not drown the memory's
