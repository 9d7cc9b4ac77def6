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

  beta: 0.1  # the weight of the mutual learning penalty, which is scored against a weight of 0
  betas: [0.01, 0.03, 0.1, 0.3, 1.0]  # more weights of the penalty that the tables and figures show, beside 0
  iterations: 5000  # steps of gradient descent
  rate: 0.5  # the step size of gradient descent, as a fraction of 1 / the greatest curvature
  count: 1000  # samples of each class that `lcx predict` writes
