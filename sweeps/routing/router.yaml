# lcx sweep routing/router [data=prompts data.path=FILE]
summary: The router's size and training. All trials share one set of labels
experiment: routing/quick
objective: {val/auc: maximize}
trials: 12
space:
  optimizer.lr: {low: 3.0e-5, high: 3.0e-3, log: true}
  model.width: [32, 128]
  model.blocks: [0, 2]
  model.dropout: {low: 0.0, high: 0.5}
