_target_: lcx.models.emulator.fno.FNO
_about_:
  summary: A Fourier neural operator
  offers: [emulator, gradient]

history: 1
residual: true
dim: 24
layers: 4
modes: 12
