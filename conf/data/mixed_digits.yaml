defaults: [_images, _self_]

_target_: lcx.tasks.diffusion.sources.MixedDigits
_about_:
  summary: The 8 by 8 digits, split at random into classes of 500 and 5 that have the same distribution
  offers: [labelled_images]

held_out: 148  # the fraction or number of each class's images for validation, and again for the test
imbalance: 0.01  # the smallest class's training images as a fraction of the largest's
head: 500  # training images that the largest class keeps
