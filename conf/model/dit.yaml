_target_: lcx.models.denoiser.dit.DiT
_about_:
  summary: A diffusion transformer on patches of pixels
  offers: [denoiser, gradient, mixer_slot, tokenwise]

patch: 2  # the side in pixels of a patch, which becomes one token
dim: 48  # the width of a token's embedding
heads: 3  # attention heads in each layer
layers: 3  # the number of layers
hidden: null  # the width of each layer's MLP; null is four times `dim`
dropout: 0.0  # the dropout probability
