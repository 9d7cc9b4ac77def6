# What all sources of images share. docs/reference/images.md explains it.

held_out: 0.15  # of each class, for validation and again for the test: a share, or a number
imbalance: null
head: null
split_seed: 0
flip: false
near_copies: true  # whether a resized or compressed copy of a held-out image is kept out of training too
