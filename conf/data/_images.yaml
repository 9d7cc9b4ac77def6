# What all sources of images share. docs/reference/images.md explains it.

held_out: 0.15  # the fraction or number of each class's images for validation, and again for the test
imbalance: null  # if set, the smallest class is cut to this fraction of the largest, to make a long tail
head: null  # if set, the largest class keeps this many training images
split_seed: 0  # the seed that assigns items to the splits, which the run's seed does not affect
flip: false  # whether to mirror half of the training images
near_copies: true  # whether resized or compressed copies of an image stay in one split, as exact copies do
