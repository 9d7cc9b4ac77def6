defaults: [_fields, _self_]

_target_: lcx.tasks.pde.families.KuramotoSivashinsky
_about_:
  summary: The Kuramoto-Sivashinsky equation, which is chaotic on a line; generated
  offers: [trajectories]

length: 64.0
waves: 8  # Fourier modes in a first state

solver_grid: 128
dt: 0.125
spin_up: 100.0
flow_seed: 0

grid: 64
spacing: 0.5  # the time between frames
count: 50  # trajectories
frames: 250
