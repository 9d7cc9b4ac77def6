defaults: [_fields, _self_]

_target_: lcx.tasks.pde.turbulence.Turbulence
_about_:
  summary: Forced two-dimensional turbulence, generated on first use
  offers: [trajectories]

reynolds: 100.0  # the Reynolds number
drag: 0.1  # the coefficient of linear drag
beta: 0.0  # the strength of the beta effect of a rotating planet, which forms jets
forcing: [0, 4]  # the wavenumbers of the forcing along x and y

solver_grid: 64  # cells along each axis of the solver's grid
dt: 0.0125  # the solver's time step
spin_up: 30.0  # the simulated time that is discarded before the first frame
flow_seed: 0  # the seed of the trajectories, which the run's seed does not affect

grid: 32  # cells along each axis of a stored frame
spacing: 0.1  # the simulated time between frames
count: 40  # the number of trajectories
frames: 300  # frames in each trajectory
unit: 4.0  # vorticity is divided by this, in place of its standard deviation
