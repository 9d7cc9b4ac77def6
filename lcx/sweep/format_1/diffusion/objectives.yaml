# As it was shipped under format 1, for the sweeps that began then.
summary: A contest between the four objectives, each with its own weight, backbone and learning rate
experiment: diffusion/quick
objective: {val/frechet_mean: minimize}
trials: 8
contest: {key: task.objective, seeds: 3}
space:
  optimizer.lr: {low: 3.0e-4, high: 6.0e-3, log: true}
  model: [mlp, unet, dit]
  task.objective:
    choices:
      plain: {}
      balanced: {}
      cbdm:
        task.tau: {low: 1.0e-2, high: 10.0, log: true}
      mutual:
        task.beta: {low: 1.0e-2, high: 10.0, log: true}
