_target_: lcx.models.denoiser.patch_mlp.PatchMLP
_about_:
  summary: An MLP over an image's patches, which are sized to the image, so that photos fit in minutes on a CPU
  offers: [denoiser, gradient]

patch: auto
width: auto
dim: 192
layers: 2
dropout: 0.1
