# lcx sweep ltsf/transformer [data=csv data.path=load.csv]
summary: The plain Transformer at short lookbacks, with and without IBF and HTM
experiment: ltsf/quick
overrides: [model=transformer]
objective: {val/mse: minimize}
trials: 20
space:
  optimizer.lr: {low: 1.0e-4, high: 1.0e-2, log: true}
  task.lookback: [72, 96, 144, 192]
  model.ibf:
    choices:
      false:
      true:
        model.beta: {low: 1.0e-4, high: 1.0, log: true}
  model.htm:
    choices:
      false:
      true:
        model.pieces: [2, 4]
