# lcx sweep robustness/text [data=trec]
summary: The text classifier's size and learning rate, under adversarial training
experiment: robustness/text
objective: {val/trained_accuracy: maximize}
trials: 15
space:
  model.dim: [16, 32, 64]
  optimizer.lr: {low: 2.0e-3, high: 3.0e-2, log: true}
