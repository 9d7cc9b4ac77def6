# lcx sweep ltsf/ridge [data=csv data.path=load.csv]
summary: Ridge's lookback and penalty, in seconds
experiment: ltsf/quick
overrides: [model=ridge]
objective: {val/mse: minimize}
trials: 30
space:
  task.lookback: {low: 48, high: 720, step: 48}
  model.penalty: {low: 0.1, high: 1.0e+5, log: true}
  model.center: [true, false]
