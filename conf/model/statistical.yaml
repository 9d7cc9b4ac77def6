_target_: lcx.models.forecast.statistical.Statistical
_about_:
  summary: Exponential smoothing and the Theta method, for very short series
  offers: [forecaster, seedless]
