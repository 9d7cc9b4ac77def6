_target_: lcx.models.forecast.itransformer.ITransformer
_about_:
  summary: iTransformer, with one token a channel
  offers: [forecaster, gradient, mixer_slot]

dim: 128
heads: 8
layers: 2
hidden: 128
dropout: 0.1
