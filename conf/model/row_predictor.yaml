_target_: lcx.models.row_predictor.RowPredictor
_about_:
  summary: AttentionPredictor's small convolutional network
  offers: [row_predictor, gradient]

gain: 100.0  # on the probabilities
