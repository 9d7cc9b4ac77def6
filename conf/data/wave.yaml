defaults: [_fields, _self_]

_target_: lcx.tasks.pde.families.Wave
_about_:
  summary: A wave on a circle, whose displacement is observed but whose velocity is not; generated
  offers: [trajectories]

wavenumbers: [1, 2]
observed: displacement  # or both, with the velocity
flow_seed: 0

grid: 32
spacing: 0.3  # the time between frames, of a period of 2 pi
count: 200  # trajectories
frames: 64
