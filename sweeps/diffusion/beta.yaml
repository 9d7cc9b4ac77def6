# lcx sweep diffusion/beta [data=images data.path=DIR]
summary: The weight of mutual learning and the learning rate, tuned for the rare classes
experiment: diffusion/quick
objective: {val/frechet_tail: minimize}
trials: 20
space:
  task.objective: [mutual]
  task.beta: {low: 3.0e-3, high: 1.0, log: true}
  optimizer.lr: {low: 3.0e-4, high: 6.0e-3, log: true}
