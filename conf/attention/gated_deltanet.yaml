_target_: lcx.attention.gated_deltanet.GatedDeltaNet
_about_:
  summary: Gated DeltaNet, whose state decays and is corrected under each key
  offers: [causal, decoding, constant_state]

conv: 4
expand: 2
stretch: 1.0
