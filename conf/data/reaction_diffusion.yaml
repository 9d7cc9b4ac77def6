defaults: [_fields, _self_]

_target_: lcx.tasks.pde.families.ReactionDiffusion
_about_:
  summary: Gray-Scott patterns on a square, with two rates that vary by trajectory; generated
  offers: [trajectories]

feed: [0.026, 0.038]  # the range of each rate
kill: [0.058, 0.061]
diffusivities: [2.0e-5, 1.0e-5]
length: 0.4

solver_grid: 48
dt: 2.5
spin_up: 0.0
flow_seed: 0

grid: 32
spacing: 20.0  # the time between frames
count: 80  # trajectories
frames: 60
