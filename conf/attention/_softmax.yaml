# What the softmax mixers share. docs/mixers.md explains it.
positions: auto  # none, rope, p_rope, ntk, alibi or logn; auto is rope in a decoder, and none elsewhere
rope_base: null
rope_fraction: null
qk_norm: false
