_target_: lcx.models.forecast.ridge.Ridge
_about_:
  summary: One linear map from past to future, solved in closed form
  offers: [forecaster, seedless]

penalty: auto  # or a number
center: true
max_windows: 500000
