_target_: lcx.models.forecast.naive.Naive
_about_:
  summary: Repeats the last value
  offers: [forecaster, seedless]
