defaults: [_images, _self_]

_target_: lcx.tasks.diffusion.sources.Digits
_about_:
  summary: Handwritten digits of 8 by 8 pixels, from 100 zeros down to 5 nines
  offers: [labelled_images]

held_out: 37
imbalance: 0.05
head: 100
