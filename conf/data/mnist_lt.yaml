defaults: [_images, _self_]

_target_: lcx.tasks.diffusion.sources.Mnist
_about_:
  summary: MNIST's digits of 28 by 28 pixels, from 300 zeros down to 6 nines; it needs lcx[mnist]
  offers: [labelled_images]

held_out: 100  # the fraction or number of each class's images for validation, and again for the test
imbalance: 0.02  # the smallest class's training images as a fraction of the largest's
head: 300  # training images that the largest class keeps
