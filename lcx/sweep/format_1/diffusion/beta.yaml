# As it was shipped under format 1, for the sweeps that began then.
summary: The weight of mutual learning and the learning rate, for the tail's sake
experiment: diffusion/quick
objective: {val/frechet_tail: minimize}
trials: 20
space:
  task.beta: {low: 1.0e-2, high: 10.0, log: true}
  optimizer.lr: {low: 3.0e-4, high: 6.0e-3, log: true}
