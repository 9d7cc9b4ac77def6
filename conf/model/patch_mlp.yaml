_target_: lcx.models.denoiser.patch_mlp.PatchMLP
_about_:
  summary: An MLP over an image's patches, which are sized to the image, so that photos fit in minutes on a CPU
  offers: [denoiser, gradient]

patch: auto  # the side of a patch in pixels; auto gives at most 8 patches along the image's longer side
width: auto  # channels of a patch; auto is its number of pixel values, kept within 24 to 64
dim: 192  # the width of the MLP
layers: 2  # residual layers in the MLP
dropout: 0.1  # the dropout probability
