_target_: lcx.attention.mamba2.Mamba2
_about_:
  summary: Mamba-2, with a larger state and a scan made of matrix products
  offers: [causal, decoding, constant_state]

state: 64
conv: 4
expand: 2
stretch: 1.0
