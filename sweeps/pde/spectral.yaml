# lcx sweep pde/spectral [data=fields data.path=flow.h5]
summary: The default emulator's size, substeps and training
experiment: pde/quick
objective: {val/mse: minimize}
trials: 20
space:
  optimizer.lr: {low: 1.0e-3, high: 1.0e-2, log: true}
  model.filters: [8, 16]
  model.products: [8, 16, 32]
  model.substeps: [1, 2, 4]
  model.history: [1, 2]
  task.noise: [0.01, 0.03, 0.1]
