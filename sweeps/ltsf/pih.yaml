# lcx sweep ltsf/pih [data=csv data.path=load.csv]
summary: PIH's patch filter, sequence splitting and learning rate, over the ranges that its paper searched
experiment: ltsf/quick
objective: {val/mse: minimize}
trials: 20
space:
  optimizer.lr: {low: 1.0e-4, high: 1.0e-2, log: true}
  model.dropout: {low: 0.0, high: 0.5, step: 0.1}
  model.beta: {low: 1.0e-4, high: 1.0, log: true}
  model.temperature: {low: 0.1, high: 2.0, log: true}
  model.pieces: [2, 4]
  model.split: [block, interval]
