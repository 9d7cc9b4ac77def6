_target_: lcx.models.forecast.trees.BoostedTrees
_about_:
  summary: Gradient-boosted trees on lags, covariates and the calendar
  offers: [forecaster, seedless]

max_rows: 100000  # the most training samples, each one step of one column of a window; more are subsampled
max_rounds: 400  # the most trees; validation chooses how many to keep
learning_rate: 0.07  # the factor on each tree's output
leaves: 63  # the most leaves in a tree
