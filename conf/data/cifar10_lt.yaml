defaults: [_images, _self_]

_target_: lcx.tasks.diffusion.sources.Cifar
_about_:
  summary: CIFAR-10, from 5,000 images a class down to 50; a download of 170 MB
  offers: [labelled_images]

classes: 10  # which CIFAR to load: 10 or 100
held_out: 500  # the fraction or number of each class's images for validation, and again for the test
imbalance: 0.01  # the smallest class's training images as a fraction of the largest's
flip: true  # whether to mirror half of the training images
