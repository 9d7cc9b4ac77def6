_target_: lcx.models.row_predictor.RowPredictor
_about_:
  summary: AttentionPredictor's small convolutional network
  offers: [row_predictor, gradient]

gain: 100.0  # a factor on the input attention weights, most of which are too small to train on as they are
