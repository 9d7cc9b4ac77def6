# @package _global_
# lcx +experiment=diffusion/auto data.path=photos
defaults:
  - override /task: diffusion
  - override /data: images

_about_:
  summary: Your own images, at any size, and whether topping up their rare classes helps a classifier; in minutes

trainer:
  max_epochs: 4

optimizer:
  lr: 4.0e-3
