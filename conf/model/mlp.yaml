_target_: lcx.models.denoiser.mlp.MLP
_about_:
  summary: A residual MLP that denoises very small images
  offers: [denoiser, gradient]

dim: 192  # the width of the MLP
layers: 3  # residual layers in the MLP
dropout: 0.1  # the dropout probability
