# lcx sweep diffusion/objectives [data=images data.path=DIR]
summary: A contest between the three objectives, each with its own weight, batches, backbone and learning rate
experiment: diffusion/quick
objective: {val/frechet_mean: minimize}
trials: 8
contest: {key: task.objective, seeds: 3}
space:
  optimizer.lr: {low: 3.0e-4, high: 6.0e-3, log: true}
  model: [patch_mlp, mlp, unet, dit]
  task.sampling: [natural, balanced]
  task.objective:
    choices:
      plain: {}
      cbdm:
        task.tau: {low: 1.0e-2, high: 10.0, log: true}
      mutual:
        task.beta: {low: 3.0e-3, high: 1.0, log: true}
