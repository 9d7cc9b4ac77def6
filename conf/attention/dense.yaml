defaults: [_softmax, _self_]

_target_: lcx.attention.dense.Dense
_about_:
  summary: Full softmax attention
  offers: [causal, bidirectional, softmax, pairwise, full_attention, decoding]
