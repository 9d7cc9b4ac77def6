_target_: lcx.attention.gated_deltanet.GatedDeltaNet
_about_:
  summary: Gated DeltaNet, linear attention whose state decays and is updated by the delta rule
  offers: [causal, decoding, constant_state]

conv: 4  # the width in tokens of the short convolution before the recurrence
expand: 2  # the width of the values, as a multiple of the model's width
stretch: 1.0  # divides the slowest initial decay rate, for a longer memory; 1 is the paper's, auto the training length
