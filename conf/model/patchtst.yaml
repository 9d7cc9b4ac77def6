_target_: lcx.models.forecast.patchtst.PatchTST
_about_:
  summary: PatchTST, a Transformer over patches of each channel
  offers: [forecaster, gradient, mixer_slot]

patch: 16  # time steps in a patch, which becomes one token
stride: 8  # time steps from the start of one patch to the next
dim: 16  # the width of a token's embedding
heads: 4  # attention heads in each layer
layers: 3  # the number of layers
hidden: 128  # the width of each layer's MLP
dropout: auto  # the dropout probability; auto is 0.3, or 0 for over a million training values
norm: batch  # the normalisation layers: batch or layer
quantiles: false  # whether to learn quantiles with the pinball loss, in place of task.loss

ibf: false  # whether to use PIH's Information Bottleneck Filter (IBF), a learned gate on each token
beta: 1.0e-4  # the weight of IBF's compression loss, which pushes the gates shut
temperature: 0.5  # the temperature of IBF's Gumbel-sigmoid gates; a higher one makes them softer

htm: false  # whether to use PIH's Hybrid Transformer-Mamba (HTM): a Mamba layer, then attention within pieces
pieces: 2  # parts into which HTM splits the tokens
split: block  # how HTM splits the tokens: block takes neighbours, and interval takes every k-th token
