_target_: lcx.models.denoiser.dit.DiT
_about_:
  summary: A diffusion transformer on patches of pixels
  offers: [denoiser, gradient, mixer_slot, tokenwise]

patch: 2
dim: 48
heads: 3
layers: 3
hidden: null  # four times dim
dropout: 0.0
