# What the series of the positive controls share. docs/explanations/forecasters.md explains it.
defaults: [_series, _self_]

junk: 0.4  # the share of each window's past that is corrupted, in stretches of 16 steps

split: [0.75, 0.125, 0.125]
time_column: step
numbered: true
id_column: id
non_negative: false
short_series: false
saved_forecasts: 0
