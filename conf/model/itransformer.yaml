_target_: lcx.models.forecast.itransformer.ITransformer
_about_:
  summary: iTransformer, with one token a channel
  offers: [forecaster, gradient, mixer_slot]

dim: 128  # the width of a token's embedding
heads: 8  # attention heads in each layer
layers: 2  # the number of layers
hidden: 128  # the width of each layer's MLP
dropout: 0.1  # the dropout probability
