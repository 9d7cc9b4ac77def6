_target_: lcx.models.roles.UNETS
_about_:
  summary: A UNet, for diffusion or, with Fourier layers, as the multiscale PDE emulator
  offers: [emulator, denoiser, gradient, mixer_slot]
  only_for:
    emulator: [levels, ratios, history, residual, modes, draft_blocks]

levels: 3  # 1 is the plain autoregressive emulator
ratios: [4, 8, 16, 32]  # the first levels - 1 are used
history: 1
residual: true

widths: [16, 32, 64]
blocks: 1
draft_blocks: 1  # where each draft enters, and where it is read
modes: 96  # 0 leaves out the Fourier layers
heads: 4
layers: 1  # of the mixer
dropout: 0.0
