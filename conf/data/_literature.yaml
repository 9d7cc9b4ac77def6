# The protocol of the long-term forecasting papers: every window, from the values alone, and nothing cut off at 0.
defaults: [_series, _self_]

split: [0.7, 0.1, 0.2]
calendar: false
eval_stride: 1
short_series: false
non_negative: false
mase_history: training
saved_forecasts: 20000
