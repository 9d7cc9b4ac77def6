defaults: [_series, _self_]

_target_: lcx.tasks.ltsf.data.Weather
_about_:
  summary: A year of hourly weather in Greensboro, 7 columns; ships with lcx
  offers: [time_series]

eval_stride: 1  # time steps between scored windows
saved_forecasts: 20000  # the most test values that tables/predictions.csv holds, unless `test_windows` is set
