_target_: lcx.models.denoiser.mlp.MLP
_about_:
  summary: A residual MLP that denoises very small images
  offers: [denoiser, gradient]

dim: 192
layers: 3
dropout: 0.1
