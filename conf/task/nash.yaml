# @package _global_
defaults:
  - override /model: random_features
  - override /data: gaussians

task:
  _target_: lcx.tasks.nash.task.MutualGame
  _about_:
    summary: The game theory behind mutual learning for diffusion, on a problem that can be solved exactly
    needs:
      linear_players: a best response must have a closed form
      known_scores: errors are measured against the true score
    protocol: []

  beta: 0.1
  betas: [0.01, 0.03, 0.1, 0.3, 1.0]  # that the tables and figures show too, beside 0
  iterations: 5000
  rate: 0.5  # of a step of descent, over the greatest curvature
  count: 1000  # samples of each class that predict writes
