_target_: lcx.models.roles.DECODERS
_about_:
  summary: A causal Transformer, as a language model or an in-context regressor
  offers: [language_model, regressor, gradient, mixer_slot, tokenwise]
  needs:
    causal: a token must not see those that it is to predict
  only_for:
    language_model: [tie_embeddings]

dim: 64
heads: 2
layers: 2
hidden: null  # four times dim
dropout: 0.0
tie_embeddings: false
