defaults: [_softmax, _self_]

_target_: lcx.attention.scale_invariant.ScaleInvariant
_about_:
  summary: Attention whose logits are scaled by distance, to carry over to longer sequences
  offers: [causal, bidirectional, softmax, pairwise, decoding]

tau: 10.0
positions: p_rope
qk_norm: true
