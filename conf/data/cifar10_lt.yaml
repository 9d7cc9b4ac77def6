defaults: [_images, _self_]

_target_: lcx.tasks.diffusion.sources.Cifar
_about_:
  summary: CIFAR-10, from 5,000 images a class down to 50; a download of 170 MB
  offers: [labelled_images]

classes: 10
held_out: 500
imbalance: 0.01
flip: true
