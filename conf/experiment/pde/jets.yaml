# @package _global_
# lcx prepare +experiment=pde/jets && lcx +experiment=pde/jets
defaults:
  - override /task: pde
  - override /model: unet

_about_:
  summary: The zonal jets of the multiscale emulator's paper, at 256 x 256, with 18,000 training frames; for a GPU

# The paper gives no forcing wavenumber, and uses a second-order solver at a fifth of this step.
data:
  reynolds: 1.0e+4
  beta: 20.0
  forcing: [4, 4]
  solver_grid: 512
  dt: 5.0e-4
  spin_up: 100.0
  grid: 256
  spacing: 0.05
  count: 22
  frames: 1000
  unit: 10.0
  split: [18, 2, 2]
  batch_size: 32

task:
  noise: 0.0
  pushforward: 0
  horizon: 100
  rollouts: 100
  long_steps: 20000
  long_rollouts: 100
  together: 50

model:
  ratios: [8, 32]
  residual: false
  widths: [16, 32, 64, 128, 128, 128]
  blocks: 2
  dropout: 0.2

trainer:
  max_epochs: 200

optimizer:
  lr: 3.0e-4
  betas: [0.9, 0.999]
  weight_decay: 0.03
