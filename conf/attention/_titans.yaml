# What the four Titans share. docs/reference/mixers.md explains it.
chunk: auto  # tokens whose gradients are computed at the same memory weights; auto is at most 64
depth: 2  # layers in the neural memory; 1 gives a linear memory
conv: 4  # the width in tokens of the short convolution before the recurrence
step: 1.0  # a factor on the memory's largest step size
momentum: true  # whether the memory's updates have momentum
forgetting: true  # whether the memory's weights decay through a learned gate
persistent: 4  # learned tokens that are put before the sequence
