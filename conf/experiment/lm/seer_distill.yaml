# @package _global_
# lcx +experiment=lm/seer_distill init_from=RUN_DIR
defaults:
  - override /task: lm
  - override /attention: seer

_about_:
  summary: Train only SeerAttention's gates, on the frozen model of a saved run

attention:
  distill: true
  measure_mass: true

data:
  batch_size: 8

trainer:
  max_epochs: null
  max_steps: 300

optimizer:
  lr: 1.0e-2
