_target_: lcx.models.emulator.spectral.Spectral
_about_:
  summary: A PDE emulator built as a pseudo-spectral solver, whose equation is learned
  offers: [emulator, gradient]

history: 1
filters: 8  # for each channel
products: 8  # for each channel, in each layer
layers: 2
substeps: 1  # Runge-Kutta steps from one frame to the next
