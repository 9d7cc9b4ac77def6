_target_: lcx.models.forecast.naive.Seasonal
_about_:
  summary: Repeats the last season
  offers: [forecaster, seedless]
