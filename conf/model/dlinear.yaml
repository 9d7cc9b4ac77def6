_target_: lcx.models.forecast.dlinear.DLinear
_about_:
  summary: DLinear, a linear map each for trend and remainder
  offers: [forecaster, gradient]

average_over: 25  # time steps in the moving average that gives the trend
