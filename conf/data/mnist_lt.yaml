defaults: [_images, _self_]

_target_: lcx.tasks.diffusion.sources.Mnist
_about_:
  summary: MNIST's digits of 28 by 28 pixels, from 300 zeros down to 6 nines; it needs lcx[mnist]
  offers: [labelled_images]

held_out: 100
imbalance: 0.02
head: 300
