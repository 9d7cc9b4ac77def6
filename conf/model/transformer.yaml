defaults: [patchtst, _self_]

_about_:
  summary: A plain Transformer encoder with one token a time step
  offers: [forecaster, gradient, mixer_slot]

patch: 1
stride: 1
hidden: 64
dropout: 0.1
norm: layer
