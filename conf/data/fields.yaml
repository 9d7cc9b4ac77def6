defaults: [_fields, _self_]

_target_: lcx.tasks.pde.own.UserFields
_about_:
  summary: Your own trajectories (.npy, .npz, or HDF5 as in PDEBench and The Well)
  offers: [trajectories]

path: ???
periodic: auto
vorticity: false
