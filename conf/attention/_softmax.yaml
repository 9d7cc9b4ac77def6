# What the softmax mixers share. docs/reference/mixers.md explains it.
positions: auto  # none, rope, p_rope, ntk, alibi or logn; auto is rope in a decoder, and none elsewhere
rope_base: null
rope_fraction: null
qk_norm: false
kv_heads: null  # fewer than model.heads makes groups of query heads share their keys and values
