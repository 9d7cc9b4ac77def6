# lcx sweep horizon/penalty [data=attempts data.path=runs.jsonl]
summary: The penalty on the logistic curve's slope, tuned on held-out families of tasks
experiment: horizon/quick
overrides: [task.draws=10]
objective: {val/log_loss: minimize}
trials: 12
space:
  model.penalty: {low: 1.0e-6, high: 1.0, log: true}
