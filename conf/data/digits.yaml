defaults: [_images, _self_]

_target_: lcx.tasks.diffusion.sources.Digits
_about_:
  summary: Handwritten digits of 8 by 8 pixels, from 100 zeros down to 5 nines
  offers: [labelled_images]

held_out: 37  # the fraction or number of each class's images for validation, and again for the test
imbalance: 0.05  # the smallest class's training images as a fraction of the largest's
head: 100  # training images that the largest class keeps
