defaults: [_fields, _self_]

_target_: lcx.tasks.pde.families.KuramotoSivashinsky
_about_:
  summary: The Kuramoto-Sivashinsky equation, which is chaotic on a line; generated
  offers: [trajectories]

length: 64.0  # the length of the periodic domain
waves: 8  # Fourier modes in a random initial state

solver_grid: 128  # cells along each axis of the solver's grid
dt: 0.125  # the solver's time step
spin_up: 100.0  # the simulated time that is discarded before the first frame
flow_seed: 0  # the seed of the trajectories, which the run's seed does not affect

grid: 64  # cells along each axis of a stored frame
spacing: 0.5  # the simulated time between frames
count: 50  # the number of trajectories
frames: 250  # frames in each trajectory
