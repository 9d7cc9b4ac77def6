defaults: [_fields, _self_]

_target_: lcx.tasks.pde.own.UserFields
_about_:
  summary: Your own trajectories (NumPy, NetCDF, Zarr, MATLAB, or HDF5 as in PDEBench and The Well)
  offers: [trajectories]

path: ???
periodic: auto  # or true, false, or a list with one for each axis
vorticity: false
solver_seconds: null  # your solver's time for one stored frame, to report the speed against

# Arrays that are fed in, and never predicted or scored. `auto` takes those that The Well and PDEBench declare.
static: auto
parameters: auto
forcing: []
mask: auto  # or an array's name, or null to mask nothing
masked_value: auto
