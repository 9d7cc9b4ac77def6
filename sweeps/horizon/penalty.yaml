# lcx sweep horizon/penalty [data=attempts data.path=runs.jsonl]
summary: The penalty on the slope that best predicts families of tasks that were held out
experiment: horizon/quick
overrides: [task.draws=10]
objective: {val/log_loss: minimize}
trials: 12
space:
  model.penalty: {low: 1.0e-6, high: 1.0, log: true}
