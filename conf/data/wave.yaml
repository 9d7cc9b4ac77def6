defaults: [_fields, _self_]

_target_: lcx.tasks.pde.families.Wave
_about_:
  summary: A wave on a circle, whose displacement is observed but whose velocity is not; generated
  offers: [trajectories]

wavenumbers: [1, 2]  # the wavenumbers in the wave, each of which travels both ways
observed: displacement  # what a frame holds: displacement, or both displacement and velocity
flow_seed: 0  # the seed of the trajectories, which the run's seed does not affect

grid: 32  # cells along each axis of a stored frame
spacing: 0.3  # the simulated time between frames; wavenumber 1 has a period of 2 pi
count: 200  # the number of trajectories
frames: 64  # frames in each trajectory
