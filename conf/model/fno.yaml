_target_: lcx.models.emulator.fno.FNO
_about_:
  summary: A Fourier neural operator
  offers: [emulator, gradient]

history: 1  # past frames that the model reads, including the present one
residual: true  # whether the model predicts the change from the present frame, instead of the next frame itself
dim: 24  # channels in each Fourier layer
layers: 4  # the number of Fourier layers
modes: 12  # the lowest wavenumbers along each axis that a Fourier layer filters
