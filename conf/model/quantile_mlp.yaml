_target_: lcx.models.forecast.quantile_mlp.QuantileMLP
_about_:
  summary: A fast network that learns quantiles from the history and all covariates
  offers: [forecaster]

anchor: level  # the network forecasts the change from the recent level, or from the last season
width: 256  # the width of the encoder's two hidden layers
dropout: 0.1  # the dropout probability
steps: 2000  # the most training steps
batch_windows: 128  # samples in a training batch, each one column of a window
lr: 2.0e-3  # Adam's learning rate, which stays constant
