_target_: lcx.models.forecast.quantile_mlp.QuantileMLP
_about_:
  summary: A fast network that learns quantiles from the history and all covariates
  offers: [forecaster]

anchor: level  # or season
width: 256
dropout: 0.1
steps: 2000
batch_windows: 128
lr: 2.0e-3
