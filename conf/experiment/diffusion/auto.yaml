# @package _global_
# lcx +experiment=diffusion/auto data.path=photos
defaults:
  - override /task: diffusion
  - override /data: images

_about_:
  summary: Train on your own images, and test whether generating more of the rare classes helps a classifier; in minutes

trainer:
  max_epochs: 4

optimizer:
  lr: 4.0e-3
