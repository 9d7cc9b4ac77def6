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
    for_data: [lookback, horizon]
    for_fit: [loss]
    protocol: [task.horizon, data.split, data.eval_stride, data.season, data.missing, data.columns_as_series,
               val/windows, test/windows, val/left_out, test/left_out]
    nearest_to: {coverage: task.interval}
    unranked: [windows]
    window: task.lookback

  lookback: 336
  horizon: 96
  loss: mse  # or mae, huber; the squared error picks the checkpoint whichever of them trains
  interval: 0.9  # the share of values that prediction intervals aim to hold
