_target_: lcx.models.forecast.ridge.Ridge
_about_:
  summary: One linear map from past to future, solved in closed form
  offers: [forecaster, seedless]

penalty: auto  # the weight of the L2 penalty; auto chooses it on validation
center: true  # whether to subtract each window's mean before the linear map
max_windows: 500000  # the most training windows; a larger table is subsampled
