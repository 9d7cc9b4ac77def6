# @package _global_
defaults:
  - override /model: patchtst
  - override /data: weather

task:
  _target_: lcx.tasks.ltsf.task.Forecasting
  _about_:
    summary: Long-term forecasting of time series
    needs:
      forecaster: it forecasts a window's future from its past
      time_series: it cuts windows from time series
    protocol: [task.horizon, data.split, data.eval_stride, data.season, data.missing, data.columns_as_series,
               data.test_windows, data.mase_history, data.resample, data.aggregate, task.refit_every,
               val/windows, test/windows, val/left_out, test/left_out]
    window: task.lookback
    also_reported: [mae]

  lookback: auto  # 336 steps, or fewer for a short table
  horizon: 96
  loss: mse  # or mae, huber; the squared error picks the checkpoint whichever of them trains
  interval: 0.9  # the share of values that prediction intervals aim to hold
  quantiles: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]  # those that are written
  point: auto  # of a model with quantiles: their median, their mean, or auto for the mean where many values are 0
  refit_every: null  # fit again after this many of data.test_windows
