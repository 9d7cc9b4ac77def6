_target_: lcx.models.forecast.trees.BoostedTrees
_about_:
  summary: Gradient-boosted trees on lags, covariates and the calendar
  offers: [forecaster, seedless]

max_rows: 100000
max_rounds: 400
learning_rate: 0.07
leaves: 63
