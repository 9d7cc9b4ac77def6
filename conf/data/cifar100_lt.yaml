defaults: [_images, _self_]

_target_: lcx.tasks.diffusion.sources.Cifar
_about_:
  summary: CIFAR-100, from 500 images a class down to 5; a download of 170 MB
  offers: [labelled_images]

classes: 100
held_out: 50
imbalance: 0.01
flip: true
