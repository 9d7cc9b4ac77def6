_target_: lcx.attention.mamba2.Mamba2
_about_:
  summary: Mamba-2, with a larger state and a scan made of matrix products
  offers: [causal, decoding, constant_state]

state: 64  # the size of the recurrent state of each channel
conv: 4  # the width in tokens of the short convolution before the recurrence
expand: 2  # the inner width, as a multiple of the model's width
stretch: 1.0  # divides the slowest initial decay rate, for a longer memory; 1 is the paper's, auto the training length
