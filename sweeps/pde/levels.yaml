# lcx sweep pde/levels [data=fields data.path=flow.h5]
summary: A contest between multiscale emulators of one, two and three levels
experiment: pde/quick
overrides: [model=unet]
objective: {val/mse: minimize}
trials: 6
contest: {key: model.levels, seeds: 3}
space:
  task.pushforward: [0, 1]
  optimizer.lr: {low: 1.0e-3, high: 1.0e-2, log: true}
  model.levels:
    choices:
      1:
        model.history: [1, 2]
      2:
        model.ratios: [[2], [4], [8]]
      3:
        model.ratios: [[2, 4], [2, 8], [4, 8], [8, 16]]
