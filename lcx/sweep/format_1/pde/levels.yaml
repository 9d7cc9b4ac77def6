# As it was shipped under format 1, for the sweeps that began then.
summary: A contest between one, two and three levels, each with its own ratios and learning rate
experiment: pde/quick
objective: {val/mse: minimize}
trials: 6
contest: {key: model.levels, seeds: 3}
space:
  optimizer.lr: {low: 1.0e-3, high: 1.0e-2, log: true}
  model.levels:
    choices:
      1:
        model.history: [1, 2]
        task.pushforward: [0, 1]
      2:
        model.ratios: [[2], [4], [8]]
      3:
        model.ratios: [[2, 4], [2, 8], [4, 8], [8, 16]]
