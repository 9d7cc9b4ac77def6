# lcx sweep nash/beta [data.offsets=[1]]
summary: How strongly near classes should learn from each other, and on how many features
experiment: diffusion/nash
overrides: ["data.offsets=[0.25]", "task.betas=[]", task.iterations=100]
objective: {val/score_error_worst: minimize}
trials: 20
space:
  task.beta: {low: 1.0e-3, high: 10.0, log: true}
  model.features: [4, 8, 16, 32]
