defaults: [_images, _self_]

_target_: lcx.tasks.diffusion.sources.MixedDigits
_about_:
  summary: The 8 by 8 digits, dealt at random into a class of 500 and one of 5, which thus have one distribution
  offers: [labelled_images]

held_out: 148
imbalance: 0.01
head: 500
