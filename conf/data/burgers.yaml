defaults: [_fields, _self_]

_target_: lcx.tasks.pde.families.Burgers
_about_:
  summary: Burgers' equation on a line, whose waves steepen into shocks; generated
  offers: [trajectories]

viscosity: 0.1
length: 6.283185307179586
waves: 4  # Fourier modes in a first state

solver_grid: 192
dt: 0.005
spin_up: 0.0
flow_seed: 0

grid: 64
spacing: 0.025  # the time between frames
count: 200  # trajectories
frames: 60
