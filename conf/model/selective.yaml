_target_: lcx.models.regressor.selective.Selective
_about_:
  summary: One selective state-space layer, with no convolution, gate or MLP
  offers: [regressor, gradient]

state: 80  # the size of the layer's recurrent state
