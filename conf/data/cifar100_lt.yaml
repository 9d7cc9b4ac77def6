defaults: [_images, _self_]

_target_: lcx.tasks.diffusion.sources.Cifar
_about_:
  summary: CIFAR-100, from 500 images a class down to 5; a download of 170 MB
  offers: [labelled_images]

classes: 100  # which CIFAR to load: 10 or 100
held_out: 50  # the fraction or number of each class's images for validation, and again for the test
imbalance: 0.01  # the smallest class's training images as a fraction of the largest's
flip: true  # whether to mirror half of the training images
