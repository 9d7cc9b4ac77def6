# lcx sweep lm/decoder [data=text data.path=corpus/]
summary: The decoder's shape and its optimiser
experiment: lm/quick
objective: {val/loss: minimize}
trials: 30
pruner: hyperband
space:
  optimizer.lr: {low: 1.0e-3, high: 3.0e-2, log: true}
  optimizer.weight_decay: {low: 0.01, high: 0.5, log: true}
  model.dim: [64, 96, 128]
  model.heads: [2, 4]
  model.layers: {low: 2, high: 4}
  model.dropout: [0.0, 0.1]
