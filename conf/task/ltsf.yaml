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

  lookback: auto  # past time steps that the model reads; auto is about 336, or fewer for a short table
  horizon: 96  # future time steps to forecast
  loss: mse  # the training loss: mse, mae or huber; val/mse picks the checkpoint in every case
  interval: 0.9  # the fraction of true values that the prediction interval should hold
  quantiles: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]  # the quantile levels that are written with a forecast
  point: auto  # the point forecast of a quantile model: median or mean; auto is mean if over 40% of the history is 0
  refit_every: null  # in a backtest, the model is trained again after this many of data.test_windows; null for never
