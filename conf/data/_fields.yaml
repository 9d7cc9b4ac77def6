# What all sources of trajectories share. docs/reference/fields.md explains it.
split: [0.8, 0.1, 0.1]  # fractions or counts of trajectories for training, validation and the test
frame_stride: 1  # stored frames in one step of the model
history: auto  # true frames before each scored rollout, the present included; auto is 4, or fewer in short trajectories
crop: null  # if set, only this many cells are kept from the start of each axis, as in [64,64]
coarsen: 1  # cells along each axis that are averaged into one
axes: null  # a letter for each axis: b (trajectory), t (time), c (channel), x, y or z; null infers them
fields: null  # names of the arrays to read as channels; null finds them
