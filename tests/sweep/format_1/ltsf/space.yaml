experiment: ltsf/tiny
overrides: [model=dlinear]
objective: {val/mse: minimize}
trials: 2
space:
  optimizer.lr: {low: 1.0e-3, high: 1.0e-1, log: true}
