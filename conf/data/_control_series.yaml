# What the series of the positive controls share. docs/explanations/forecasters.md explains it.
defaults: [_series, _self_]

junk: 0.4  # the share of each window's past that is corrupted, in stretches of 16 steps

split: [0.75, 0.125, 0.125]  # the shares of the rows for training, validation and the test
time_column: step  # the generated table's column of step numbers
numbered: true  # the steps have numbers, and no dates
id_column: id  # the generated table's column of series
non_negative: false  # forecasts are not cut off at 0
short_series: false  # every window has a whole lookback
saved_forecasts: 0  # no forecasts are written to tables/predictions.csv
