# lcx sweep ltsf/patchtst [data=csv data.path=load.csv]
summary: PatchTST's lookback and size, for the trade-off between error and time
experiment: ltsf/quick
overrides: [model=patchtst]
objective: {val/mse: minimize, cost/train_seconds: minimize}
trials: 24
space:
  optimizer.lr: {low: 1.0e-4, high: 1.0e-2, log: true}
  task.lookback: [96, 192, 336, 512]
  model.stride: [8, 16]
  model.dim: [16, 32, 64]
  model.layers: {low: 1, high: 3}
  model.dropout: {low: 0.0, high: 0.4, step: 0.1}
