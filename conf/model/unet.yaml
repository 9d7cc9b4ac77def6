_target_: lcx.models.roles.UNETS
_about_:
  summary: A UNet, for diffusion or, with Fourier layers, as the multiscale PDE emulator
  offers: [emulator, denoiser, gradient, mixer_slot]
  only_for:
    emulator: [levels, ratios, history, residual, modes, draft_blocks]

levels: 3  # the field plus its drafts (coarse predictions of later frames); 1 is a plain autoregressive UNet
ratios: [4, 8, 16, 32]  # the pooling factor of each draft; the first `levels` - 1 are used
history: 1  # past frames that the model reads, including the present one
residual: true  # whether each level predicts its difference from the present field

widths: [16, 32, 64]  # channels at each stage of the UNet, from the finest to the coarsest
blocks: 1  # residual blocks in each stage
draft_blocks: 1  # residual blocks where a draft enters the UNet, and where it leaves
modes: 96  # wavenumbers along each axis that the Fourier layers filter; 0 removes those layers
heads: 4  # attention heads of the mixer at the coarsest stage
layers: 1  # layers of the mixer at the coarsest stage
dropout: 0.0  # the dropout probability
