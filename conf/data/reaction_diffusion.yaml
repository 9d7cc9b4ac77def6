defaults: [_fields, _self_]

_target_: lcx.tasks.pde.families.ReactionDiffusion
_about_:
  summary: Gray-Scott patterns on a square, with two rates that vary by trajectory; generated
  offers: [trajectories]

feed: [0.026, 0.038]  # the range from which each trajectory draws its feed rate
kill: [0.058, 0.061]  # the range from which each trajectory draws its kill rate
diffusivities: [2.0e-5, 1.0e-5]  # the diffusion coefficients of the two species, u and v
length: 0.4  # the side of the periodic square

solver_grid: 48  # cells along each axis of the solver's grid
dt: 2.5  # the solver's time step
spin_up: 0.0  # the simulated time that is discarded before the first frame
flow_seed: 0  # the seed of the trajectories, which the run's seed does not affect

grid: 32  # cells along each axis of a stored frame
spacing: 20.0  # the simulated time between frames
count: 80  # the number of trajectories
frames: 60  # frames in each trajectory
