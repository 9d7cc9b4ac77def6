_target_: lcx.models.decoder.Decoder
_about_:
  summary: A causal Transformer language model
  offers: [language_model, gradient, mixer_slot]
  needs:
    causal: a token must not see those that it is to predict

dim: 64
heads: 2
layers: 2
hidden: null  # four times dim
dropout: 0.0
tie_embeddings: false
