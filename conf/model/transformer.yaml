defaults: [patchtst, _self_]

_about_:
  summary: A plain Transformer encoder with one token a time step
  offers: [forecaster, gradient, mixer_slot]

patch: 1  # time steps in a patch, which becomes one token
stride: 1  # time steps from the start of one patch to the next
hidden: 64  # the width of each layer's MLP
dropout: 0.1  # the dropout probability
norm: layer  # the normalisation layers: batch or layer
