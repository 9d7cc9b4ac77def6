# What every policy has. docs/guides/memory.md explains it.
keep: 0.3  # the share of tokens that a head keeps, or reads
tokens: null  # if set, it takes the place of keep
bytes: null  # or this does: the most on the device, as a share of the full cache's or as in 500MB
