defaults: [_fields, _self_]

_target_: lcx.tasks.pde.families.Burgers
_about_:
  summary: Burgers' equation on a line, whose waves steepen into shocks; generated
  offers: [trajectories]

viscosity: 0.1  # the viscosity, which smooths the shocks
length: 6.283185307179586  # the length of the periodic domain
waves: 4  # Fourier modes in a random initial state

solver_grid: 192  # cells along each axis of the solver's grid
dt: 0.005  # the solver's time step
spin_up: 0.0  # the simulated time that is discarded before the first frame
flow_seed: 0  # the seed of the trajectories, which the run's seed does not affect

grid: 64  # cells along each axis of a stored frame
spacing: 0.025  # the simulated time between frames
count: 200  # the number of trajectories
frames: 60  # frames in each trajectory
