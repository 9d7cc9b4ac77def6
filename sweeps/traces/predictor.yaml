# lcx sweep traces/predictor
summary: AttentionPredictor's history, loss, input scale and learning rate
experiment: traces/quick
objective: {val/recovery: maximize}
trials: 16
space:
  data.history: [8, 16, 64]
  task.objective: [cross_entropy, mse]
  model.gain: {low: 10.0, high: 1000.0, log: true}
  optimizer.lr: {low: 1.0e-3, high: 3.0e-2, log: true}
