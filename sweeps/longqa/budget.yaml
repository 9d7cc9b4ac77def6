# lcx sweep longqa/budget
summary: Memory policies and their budgets, for the trade-off between answer loss and cache size
experiment: longqa/quick
overrides: [data.val_items=6]
objective: {val/answer_loss: minimize, cost/device_bytes: minimize}
trials: 16
space:
  memory: [kvzip, lrqk, retrieval, h2o, snapkv]
  memory.keep: {low: 0.05, high: 0.6, log: true}
