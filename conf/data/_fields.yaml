# What all sources of trajectories share. docs/reference/fields.md explains it.
split: [0.8, 0.1, 0.1]
frame_stride: 1
history: auto  # frames before each scored rollout, the present included: 4, or what the trajectories allow
crop: null
coarsen: 1
axes: null
fields: null
