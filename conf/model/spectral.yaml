_target_: lcx.models.emulator.spectral.Spectral
_about_:
  summary: A PDE emulator built as a pseudo-spectral solver, whose equation is learned
  offers: [emulator, gradient]

history: 1  # past frames that the model reads, including the present one
filters: 8  # learned linear filters that read each channel
products: 8  # pointwise products of filtered fields, for each channel in each layer
layers: 2  # layers of products; each doubles the polynomial degree that the learned equation can have
substeps: 1  # Runge-Kutta steps from one frame to the next
