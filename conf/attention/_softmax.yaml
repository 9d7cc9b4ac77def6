# What the softmax mixers share. docs/reference/mixers.md explains it.
positions: auto  # the position encoding: none, rope, p_rope, ntk, alibi or logn; auto is rope in a decoder, else none
rope_base: null  # the base of the rotary embedding; null lets `positions` decide
rope_fraction: null  # the fraction of channels that the rotary embedding rotates; null lets `positions` decide
qk_norm: false  # whether to apply RMS normalisation to queries and keys
kv_heads: null  # key-value heads, for grouped-query attention; null gives one to each query head
