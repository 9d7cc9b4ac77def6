defaults: [_fields, _self_]

_target_: lcx.tasks.pde.own.UserFields
_about_:
  summary: Your own trajectories (NumPy, NetCDF, Zarr, MATLAB, or HDF5 as in PDEBench and The Well)
  offers: [trajectories]

path: ???  # the file or folder of trajectories
periodic: auto  # whether the grid wraps around: true, false or a list with one for each axis; auto infers it
vorticity: false  # whether the one channel is vorticity on a periodic square, so that energy means kinetic energy
solver_seconds: null  # your solver's seconds for one stored frame of one trajectory, to report the speed-up

# Arrays that are fed in, and never predicted or scored. `auto` takes those that The Well and PDEBench declare.
static: auto  # input arrays that are constant in time, such as a medium; auto takes The Well's and PDEBench's
parameters: auto  # input numbers for each trajectory, such as a viscosity; auto takes The Well's and PDEBench's
forcing: []  # input arrays that vary in time and are known in advance, such as wind
mask: auto  # the array that marks cells to leave out, such as land; auto detects one, and null masks nothing
masked_value: auto  # the value of `mask` at the masked cells; auto takes the one where the frames never change
