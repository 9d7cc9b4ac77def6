# lcx sweep robustness/text [data=trec]
summary: The length of the training suffix, and the classifier's size
experiment: robustness/text
objective: {val/robust_accuracy: maximize}
trials: 15
space:
  task.train_length: [1, 2, 4, 8, 16]
  model.dim: [16, 32, 64]
  optimizer.lr: {low: 2.0e-3, high: 3.0e-2, log: true}
