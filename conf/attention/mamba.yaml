_target_: lcx.attention.mamba.Mamba
_about_:
  summary: Mamba-1, a selective state-space layer, linear in length
  offers: [causal, decoding, constant_state]

state: 16
conv: 4
expand: 2
stretch: auto
