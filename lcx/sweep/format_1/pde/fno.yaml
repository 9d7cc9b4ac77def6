# As it was shipped under format 1, for the sweeps that began then.
summary: The Fourier neural operator's size and training
experiment: pde/quick
overrides: [model=fno]
objective: {val/mse: minimize}
trials: 20
space:
  optimizer.lr: {low: 1.0e-3, high: 2.0e-2, log: true}
  model.dim: [16, 24, 32]
  model.modes: [8, 12, 16]
  task.pushforward: [0, 1]
