_target_: lcx.attention.mamba.Mamba
_about_:
  summary: Mamba-1, a selective state-space layer, linear in length
  offers: [causal, decoding, constant_state]

state: 16  # the size of the recurrent state of each channel
conv: 4  # the width in tokens of the short convolution before the recurrence
expand: 2  # the inner width, as a multiple of the model's width
stretch: auto  # divides the slowest initial decay rate, for a longer memory; 1 is the paper's, auto the training length
