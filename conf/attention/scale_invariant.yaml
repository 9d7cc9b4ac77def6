defaults: [_softmax, _self_]

_target_: lcx.attention.scale_invariant.ScaleInvariant
_about_:
  summary: Attention whose logits are scaled by distance, to carry over to longer sequences
  offers: [causal, bidirectional, softmax, pairwise, decoding]

tau: 10.0  # the distance in tokens at which the scaling of the logits begins to matter
positions: p_rope  # the position encoding: auto, none, rope, p_rope, ntk, alibi or logn
qk_norm: true  # whether to apply RMS normalisation to queries and keys
