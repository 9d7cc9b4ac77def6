_target_: lcx.models.emulator.multiscale.Multiscale
_about_:
  summary: A UNet with Fourier layers that carries coarse drafts of the future
  offers: [emulator, gradient, mixer_slot]

levels: 3  # 1 is the plain autoregressive emulator
ratios: [4, 8, 16, 32]  # the first levels - 1 are used
history: 1
residual: true

widths: [16, 32, 64]
blocks: 1
modes: 96  # 0 leaves out the Fourier layers
heads: 4
layers: 1  # of the mixer
dropout: 0.0
