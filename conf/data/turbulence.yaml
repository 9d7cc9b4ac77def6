defaults: [_fields, _self_]

_target_: lcx.tasks.pde.turbulence.Turbulence
_about_:
  summary: Forced two-dimensional turbulence, generated on first use
  offers: [trajectories]

reynolds: 100.0
drag: 0.1
beta: 0.0
forcing: [0, 4]

solver_grid: 64
dt: 0.0125
spin_up: 30.0
flow_seed: 0

grid: 32
spacing: 0.1  # the time between frames
count: 40  # trajectories
frames: 300
unit: 4.0  # vorticity is divided by it
