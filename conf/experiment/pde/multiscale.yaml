# @package _global_
# lcx -m +experiment=pde/multiscale model.levels=1,2,3
defaults:
  - override /task: pde
  - override /model: unet

_about_:
  summary: The multiscale implicit emulator on Kolmogorov flow, with 14,000 updates; a quarter of an hour or so on two cores

task:
  noise: 0.0
  pushforward: 0

trainer:
  max_epochs: 14
  limit_train_batches: 1000
