# The protocol of the long-term forecasting papers: every window, from the values alone, and nothing cut off at 0.
defaults: [_series, _self_]

split: [0.7, 0.1, 0.2]  # fractions of the rows for training, validation and the test
calendar: false  # whether models get calendar features, such as the time of day and the weekday
eval_stride: 1  # time steps between scored windows
short_series: false  # whether to keep series with less than a lookback of history, or a horizon of rows in a split
non_negative: false  # whether forecasts stay at 0 or above for a series that has never been negative
mase_history: training  # the rows that give MASE its divisor: all rows before the forecast, or the training rows
saved_forecasts: 20000  # the most test values that tables/predictions.csv holds, unless `test_windows` is set
