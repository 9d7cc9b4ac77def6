_target_: lcx.attention.gated_deltanet.GatedDeltaNet
_about_:
  summary: Gated DeltaNet, linear attention whose state decays and is updated by the delta rule
  offers: [causal, decoding, constant_state]

conv: 4
expand: 2
stretch: 1.0
