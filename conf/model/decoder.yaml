_target_: lcx.models.roles.DECODERS
_about_:
  summary: A causal Transformer, as a language model or an in-context regressor
  offers: [language_model, regressor, gradient, mixer_slot, tokenwise]
  needs:
    causal: a token must not see those that it is to predict
  only_for:
    language_model: [tie_embeddings]

dim: 64  # the width of a token's embedding
heads: 2  # attention heads in each layer
layers: 2  # the number of layers
hidden: null  # the width of each layer's MLP; null is four times `dim`
dropout: 0.0  # the dropout probability
tie_embeddings: false  # whether the input and output embeddings share one matrix
